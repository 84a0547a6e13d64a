"""A component's questions: telling them from its view, and having the user's model answer them."""

from haymow.host._questions._answering import Answerer, Asker, Model, check_model, told_to_ask
from haymow.host._questions._marks import Question, answer_message, escaped, questions_in, shown

__all__ = [
    "Answerer",
    "Asker",
    "Model",
    "Question",
    "answer_message",
    "check_model",
    "escaped",
    "questions_in",
    "shown",
    "told_to_ask",
]
