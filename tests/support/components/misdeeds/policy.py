"""Runs the Python in the variables CONSTRUCTOR, PUSH and MESSAGES, and reports what `say` gets."""

import os
import random
import socket
import sys
import time

from haymow_guest import Context, Message, reject


class Misdeeds(Context):
    def __init__(self):
        self.said = []
        self.names = {
            "os": os,
            "random": random,
            "reject": reject,
            "say": lambda value: self.said.append(Message.user(str(value))),
            "socket": socket,
            "sys": sys,
            "time": time,
        }
        self.commit("CONSTRUCTOR")

    def commit(self, moment):
        exec(os.environ.get(moment, ""), self.names)

    def push(self, message):
        self.names["text"] = message.text
        self.commit("PUSH")

    def messages(self):
        self.commit("MESSAGES")
        return self.said
