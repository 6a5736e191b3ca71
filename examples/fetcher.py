"""An agent that calls a slow HTTP service, and goes on answering meanwhile. With a server there:

agentctl up examples/fetcher.toml --detach
agentctl send fetcher --request '"page.html"'
"""

from urllib.parse import quote
from urllib.request import urlopen

from pydantic import BaseModel

from agentctl.agents import Agent
from agentctl.broker import Message


def fetch(url: str, request: Message) -> Message:
    """It runs in a thread, so it touches nothing of the agent's. It returns the answer to send."""
    try:
        with urlopen(url, timeout=30) as response:
            return request._replace(performative="inform", content=response.read())
    except OSError as error:
        return request._replace(performative="failure", content=str(error))


class Fetcher(Agent):
    class Settings(BaseModel):
        service: str = "http://127.0.0.1:8000"

    def on_request(self, message: Message) -> None:
        url = f"{self.settings.service}/{quote(str(message.content))}"
        self.background(fetch, url, message, then=self.answer)

    def answer(self, result: Message) -> None:
        self.reply(result, result.content, result.performative)
