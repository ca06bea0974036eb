"""Takes the official Python client through the steps of `clients.test.ts`, and prints each one that passes."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, cast

from acp import Client, connect_to_agent
from acp.connection import StreamDirection, StreamEvent
from acp.http.client import create_http_stream
from acp.schema import AllowedOutcome, PermissionOption, RequestPermissionResponse, TextContentBlock
from acp.ws.client import create_websocket_stream


class Peer:
    """One connection. It watches the wire, so that checks of order do not depend on when handlers run."""

    def __init__(self, transport: object) -> None:
        self.chunks: list[str] = []
        self.before_response: list[str] = []
        self.heard: asyncio.Queue[str] = asyncio.Queue()
        self.agent = connect_to_agent(cast(Client, self), transport, observers=[self.observe])

    def observe(self, event: StreamEvent) -> None:
        if event.direction != StreamDirection.INCOMING:
            return
        if "method" not in event.message:
            self.before_response, self.chunks = self.chunks, []
        elif event.message["method"] == "session/update":
            update = event.message["params"]["update"]
            if update["sessionUpdate"] == "agent_message_chunk":
                self.chunks.append(update["content"]["text"])

    async def session_update(self, update: Any, **_: object) -> None:
        if update.session_update == "agent_message_chunk":
            self.heard.put_nowait(update.content.text)

    async def request_permission(self, options: list[PermissionOption], **_: object) -> RequestPermissionResponse:
        return RequestPermissionResponse(outcome=AllowedOutcome(outcome="selected", option_id=options[0].option_id))

    async def hears(self, text: str) -> None:
        while await self.heard.get() != text:
            pass

    async def say(self, session: str, text: str, stop_reason: str = "end_turn") -> list[str]:
        """Returns the chunks that preceded the turn's end."""
        ended = await self.agent.prompt(session_id=session, prompt=[TextContentBlock(type="text", text=text)])
        assert ended.stop_reason == stop_reason, ended
        return self.before_response


@asynccontextmanager
async def connect() -> AsyncIterator[Peer]:
    url, headers = os.environ["ACP_URL"], {"Authorization": f"Bearer {os.environ['ACPD_TOKEN']}"}
    if url.startswith("ws"):
        peer = Peer(await create_websocket_stream(url, headers=headers))
    else:
        peer = Peer(create_http_stream(url, headers=headers))
    async with peer.agent:
        offered = await peer.agent.initialize(protocol_version=1)
        assert offered.protocol_version == 1
        capabilities = offered.agent_capabilities
        assert capabilities and capabilities.load_session
        assert capabilities.session_capabilities and capabilities.session_capabilities.close is not None
        yield peer


async def main() -> None:
    cwd = os.getcwd()
    async with connect() as first, connect() as second:
        print("initialize")

        session = (await first.agent.new_session(cwd=cwd, mcp_servers=[])).session_id
        print("new")

        assert await first.say(session, "echo hello") == ["hello"]
        print("prompt")

        assert '"optionId":"allow"' in "".join(await first.say(session, "ask"))
        print("permission")

        hanging = asyncio.create_task(first.say(session, "echo started ;; hang", "cancelled"))
        await first.hears("started")
        await first.agent.cancel(session_id=session)
        await hanging
        print("cancel")

        history = [str(number) for number in range(2000)]
        assert await first.say(session, os.environ["LONG_PROMPT"]) == history
        await second.agent.load_session(session_id=session, cwd=cwd, mcp_servers=[])
        assert second.before_response[3:] == history
        assert await second.say(session, "echo live") == ["live"]
        print("load")

        await second.agent.close_session(session_id=session)
        assert await first.say(session, "echo open") == ["live", "open"]
        await first.agent.close_session(session_id=session)
        print("close")


asyncio.run(main())
