"""A real MCP server, on the official SDK. Run as a script, it speaks over stdio."""

import os

import anyio
from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

PNG = b"\x89PNG\r\n\x1a\n" + bytes(8)


def workshop():
    server = MCPServer("workshop", log_level="CRITICAL")

    @server.tool()
    def add(a: int, b: int = 10) -> int:
        """Add two numbers."""
        return a + b

    @server.tool()
    def order(part: str) -> str:
        raise ToolError(f"no {part} in stock")

    @server.tool()
    def photo() -> Image:
        return Image(data=PNG, format="png")

    @server.tool()
    def process() -> int:
        return os.getpid()

    @server.tool()
    def variable(name: str) -> str:
        return os.environ.get(name, "unset")

    @server.tool()
    async def wait() -> None:
        await anyio.sleep(60)

    @server.tool()
    def crash() -> None:
        os._exit(1)

    return server


if __name__ == "__main__":
    workshop().run()
