"""`Agent` and `Loop` with the same face as the three frameworks, so that one test runs through all five."""

from openai import OpenAI

from holdall import Agent, Media
from holdall.integrations.loop import Loop
from holdall.messages import user
from holdall.models import OpenAIChat
from tests.support.frameworks import HOSTS, INSTRUCTIONS
from tests.support.provider import KEY


class OwnAgent:
    def __init__(self, provider, ws, tools=(), **options):
        model = OpenAIChat("test", base_url=f"{provider.url}/v1", api_key=KEY)
        self.agent = Agent(model, ws, tools=tools, instructions=INSTRUCTIONS, max_retries=0, **options)

    def turn(self, prompt, session="monday"):
        return self.agent.run(prompt, session).text, []

    @staticmethod
    def picture(data, url):
        return ["What is this?", Media("image/png", data)]


class OwnLoop:
    def __init__(self, provider, ws, tools=(), **options):
        self.client = OpenAI(base_url=f"{provider.url}/v1", api_key=KEY, max_retries=0)
        options |= {"session": "monday", "instructions": INSTRUCTIONS}
        self.loop = Loop(self.client, "openai-chat:test", ws, tools=tools, **options)

    def turn(self, prompt):
        loop = self.loop
        loop.add(prompt)
        while not loop.done:
            try:
                loop.add(reply := self.client.chat.completions.create(**loop.params()))
            except Exception as error:
                loop.recover(error)
            loop.run_tools()
        return reply.choices[0].message.content, []

    @staticmethod
    def picture(data, url):
        return user("What is this?", Media("image/png", data))


ENTRY_POINTS = [OwnAgent, OwnLoop, *HOSTS]
