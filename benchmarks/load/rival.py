"""The graph that `langgraph dev` serves in load.py: LangChain's agent, with the one tool that the script calls."""

import os

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from pydantic import SecretStr

from pawl.tools.calculate import calculate

model = ChatOpenAI(model="scripted", base_url=os.environ["PAWL_BASE_URL"], api_key=SecretStr("none"), streaming=True)
agent = create_agent(model, [calculate])
