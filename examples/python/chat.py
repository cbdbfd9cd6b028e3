"""Drives an agent from Python, with the standard library alone: it prompts, streams, steers and approves.

In a checkout, after `npm install`:   python3 examples/python/chat.py
With another command:                 python3 chat.py npx loopchart rpc ./agent.js
"""

import asyncio
import itertools
import json
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
COMMAND = ["node", str(HERE.parent.parent / "dist" / "cli.js"), "rpc", str(HERE / "agent.js")]
LARGEST_REFUND = 100


class RpcError(Exception):
    """For a failed run, `data` holds its code and its result."""

    def __init__(self, error):
        super().__init__(error["message"])
        self.code = error["code"]
        self.data = error.get("data")


class Agent:
    """A client of `loopchart rpc`. Calls may overlap."""

    def __init__(self, process, on_event):
        self._process = process
        self._on_event = on_event
        self._ids = itertools.count(1)
        self._answers = {}
        self._reading = asyncio.create_task(self._read())

    @classmethod
    async def start(cls, command, on_event):
        pipe = asyncio.subprocess.PIPE
        # A line can hold a whole history, and asyncio's own limit for one is 64 KiB.
        process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, limit=2**30)
        return cls(process, on_event)

    async def call(self, method, **params):
        if self._reading.done():
            raise ConnectionError("The agent has exited.")
        request = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
        answer = asyncio.get_running_loop().create_future()
        self._answers[request["id"]] = answer
        self._process.stdin.write(json.dumps(request).encode() + b"\n")
        response = await answer
        if "error" in response:
            raise RpcError(response["error"])
        return response["result"]

    async def close(self):
        self._process.stdin.close()
        await self._reading
        await self._process.wait()

    async def _read(self):
        try:
            async for line in self._process.stdout:
                message = json.loads(line)
                if message.get("method") == "event":
                    self._on_event(message["params"])
                elif message["id"] is None:
                    # The agent could not read one of our lines, so it cannot say which.
                    raise RpcError(message["error"])
                else:
                    self._answers.pop(message["id"]).set_result(message)
        finally:
            for answer in self._answers.values():
                answer.set_exception(ConnectionError("The agent gave no answer."))


async def main(command):
    replying = asyncio.Event()

    def show(event):
        if event["type"] == "message_update" and event["delta"]["type"] == "text":
            print(event["delta"]["text"], end="", flush=True)
            replying.set()
        elif event["type"] == "message_end" and event["message"]["role"] == "assistant":
            print()

    agent = await Agent.start(command, show)
    try:
        run = asyncio.create_task(agent.call("prompt", input="My lamp, order A-17, arrived broken."))
        run.add_done_callback(lambda _: replying.set())

        # The prompt is still under way. The model reads this before its next reply.
        await replying.wait()
        await agent.call("steer", input="Please send a receipt.")

        result = await run
        while result["reason"] == "suspended":
            for request in result["pendingApprovals"]:
                if request["toolName"] == "refund" and request["args"]["amount"] <= LARGEST_REFUND:
                    print(f"[approved: {request['toolName']} {json.dumps(request['args'])}]")
                    await agent.call("approve", approvalId=request["approvalId"])
                else:
                    await agent.call("deny", approvalId=request["approvalId"], reason="That needs a manager.")
            result = await agent.call("waitForIdle")
        print(f"[{result['reason']}]")
    finally:
        await agent.close()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:] or COMMAND))
