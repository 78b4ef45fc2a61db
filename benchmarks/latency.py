"""A relay on loopback that puts an API server far away. It delays bytes, so TLS stays between client and server."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from metalfleet.kube.client import kubeconfig


async def _carry(source: asyncio.StreamReader, sink: asyncio.StreamWriter, delay: float) -> None:
    """Each chunk arrives that much later, however many are on the way."""
    loop, chunks = asyncio.get_running_loop(), asyncio.Queue[tuple[float, bytes]]()

    async def receive() -> None:
        with suppress(ConnectionError):
            while chunk := await source.read(1 << 16):
                chunks.put_nowait((loop.time() + delay, chunk))
        chunks.put_nowait((0, b""))

    async def send() -> None:
        while (item := await chunks.get())[1] and not sink.is_closing():
            await asyncio.sleep(item[0] - loop.time())
            sink.write(item[1])
        sink.close()

    await asyncio.gather(receive(), send())


@contextmanager
def far_away(file: Path, milliseconds: float) -> Iterator[Path]:
    """A kubeconfig like that one, whose round trips take so much longer."""
    if not milliseconds:
        yield file
        return
    server, one_way = kubeconfig.select(text := file.read_text(), None)[0]["server"], milliseconds / 2000
    address, loop = urlsplit(server), asyncio.new_event_loop()

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        await asyncio.sleep(2 * one_way)  # TCP's handshake.
        answers, requests = await asyncio.open_connection(address.hostname, address.port)
        await asyncio.gather(_carry(reader, requests, one_way), _carry(answers, writer, one_way))

    listener = loop.run_until_complete(asyncio.start_server(relay, address.hostname, 0))
    (thread := threading.Thread(target=loop.run_forever)).start()
    far = file.with_name(f"far-{file.name}")
    far.touch(mode=0o600)
    far.write_text(
        text.replace(server, f"{address.scheme}://{address.hostname}:{listener.sockets[0].getsockname()[1]}")
    )
    try:
        yield far
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        listener.close()
