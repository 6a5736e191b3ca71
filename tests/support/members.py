"""Agents that come, go, fail and wait for each other."""

import asyncio
import time
from collections import defaultdict

from pydantic import BaseModel

from agentctl.agents import Agent


class Member(Agent):
    """A request names one of its methods, and gives the arguments."""

    class Settings(BaseModel):
        service: str | None = None

    def setup(self):
        self.seen, self.news, self.held, self.results, self.replies = [], [], [], [], []
        if self.settings.service:
            self.advertise(self.settings.service)

    def on_start(self):
        self.first_peers = self.peers(service="paint")

    def on_inform(self, message):
        if message.content == "raise":
            raise ValueError("it was told to")
        self.seen.append(message.content)

    def on_request(self, message):
        name, *arguments = message.content
        if name == "hold":
            self.held.append(message)
        else:
            self.reply(message, getattr(self, name)(*arguments))

    def on_reply(self, message):
        self.replies.append((message.performative, message.content))

    def on_message(self, message):
        if message.performative == "cfp":
            self.reply(message, None, "agree")
            self.after(0.05, message)

    def on_timer(self, content):
        self.reply(content, 7, "propose")

    def on_membership(self, joined, left):
        assert set(joined) <= set(self.peers()) and not set(left) & set(self.peers())
        self.news.append([joined, left])

    def on_stop(self):
        self.log(seen=len(self.seen))

    def get(self, name):
        return getattr(self, name)

    def who(self, service=None):
        return self.peers(service=service)

    def release(self):
        while self.held:
            self.reply(self.held.pop(), self.name)

    def breed(self, name, settings):
        self.spawn(name, Member, **settings)
        self.inform(name, "welcome")

    def tell(self, to, contents):
        for content in contents:
            self.publish("all", content) if to is None else self.inform(to, content)

    def poll(self, names, content, within=None):
        self.ask(names, content, then=self.collect, within=within)

    def collect(self, answers):
        self.results.append({name: (m.performative, m.content) for name, m in answers.items()})

    def work(self, count, seconds):
        for number in range(count):
            self.background(nap if number % 2 else doze, number, seconds, then=self.keep)

    def work_oddly(self):
        self.background(time.sleep, 0.01, then=self.keep)
        self.background(nap, 0, -1, then=self.keep)

    def keep(self, result):
        self.results.append(repr(result) if isinstance(result, Exception) else result)


def nap(number, seconds):
    time.sleep(seconds)
    return number


async def doze(number, seconds):
    await asyncio.sleep(seconds)
    return number


class Doomed(Agent):
    def on_start(self):
        raise ValueError("it can never start")


class Streamer(Agent):
    """An inform from outside makes it send so many numbers to everyone, and publish them."""

    def setup(self):
        self.subscribe("numbers")
        self.sent, self.got = 0, defaultdict(list)

    def on_inform(self, message):
        if message.sender in self.peers("stayer-*"):
            self.got[f"{message.sender} {message.topic}"].append(message.content)
        elif not message.topic:
            for self.sent in range(self.sent + 1, self.sent + 1 + message.content):  # noqa: B020
                self.publish("numbers", self.sent)
                for name in self.peers():
                    self.inform(name, self.sent)

    def on_reply(self, message):
        """One who has just gone sends failures back."""

    def on_request(self, message):
        whole = list(range(1, self.sent + 1))
        self.reply(message, {way: len(got) * (got == whole) for way, got in self.got.items()})
