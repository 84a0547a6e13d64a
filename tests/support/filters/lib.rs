pub mod haymow;

use haymow::{Inner, Message, Part, Result, reject};

pub struct Policy(Inner);

impl Policy {
    pub fn new() -> Result<Self> {
        Ok(Self(Inner::new()?))
    }

    pub fn push(&mut self, message: Message) -> Result<()> {
        let mut texts = message.content.iter().filter_map(Part::as_text);
        if texts.any(|text| text.contains("password")) {
            return reject("no passwords");
        }
        self.0.push(message)
    }

    pub fn messages(&mut self) -> Result<Vec<Message>> {
        self.0.messages()
    }
}
