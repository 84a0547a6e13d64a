"""A component's questions: telling them from its view, and having the user's model answer them."""

from haymow.host._questions._answering import Answerer, Asker, Model, check_model, told_to_ask
from haymow.host._questions._question import Question, answer_message, questions_in

__all__ = [
    "Answerer",
    "Asker",
    "Model",
    "Question",
    "answer_message",
    "check_model",
    "questions_in",
    "told_to_ask",
]
