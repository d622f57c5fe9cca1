"""Agents write a tree with a job in it. Prints how far it then read the view, and the position."""

import asyncio
import json

from anabranch import Client, JobSpec, Join


async def child(client: Client, name: str) -> None:
    async with client.stream(name).producer() as output:
        for step in range(3):
            await output.append({"agent": name, "step": step})


async def main() -> None:
    async with Client() as client:
        root = client.stream("report")
        async with root.producer() as output:
            await output.link("weather", "weather")
            await output.link("gauges", "gauges")
            await asyncio.gather(child(client, "weather"), child(client, "gauges"))
            count = JobSpec("count", "one two three", link="count")
            await output.append(Join("weather"), Join("gauges"), count, Join("count"))
            await output.complete("flood")

        # The replay comes as one page, so this position lies inside it.
        await root.result()
        follower = root.follow()
        taken = [await anext(follower) for _ in range(7)]
        streams = [str(item.stream) for item in taken]
        print(json.dumps({"streams": streams, "position": taken[-1].position}))


asyncio.run(main())
