"""An SSH server for one key that only forwards to one port. Unlike sshd, it needs no system account.

Usage: ssh_server.py PORT TARGET_PORT AUTHORIZED_KEY_FILE
"""

import asyncio
import sys

import asyncssh


class Forwarder(asyncssh.SSHServer):
    def connection_requested(self, dest_host: str, dest_port: int, orig_host: str, orig_port: int) -> bool:
        return (dest_host, dest_port) == ("127.0.0.1", int(sys.argv[2]))


async def main() -> None:
    server = await asyncssh.create_server(
        Forwarder,
        "127.0.0.1",
        int(sys.argv[1]),
        server_host_keys=[asyncssh.generate_private_key("ssh-ed25519")],
        authorized_client_keys=sys.argv[3],
    )
    await server.wait_closed()


asyncio.run(main())
