"""A real MCP server, on the official SDK. Run as a script, it speaks over stdio."""

import os

import anyio
from mcp import MCPError
from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, ImageContent, TextContent

PNG = b"\x89PNG\r\n\x1a\n" + bytes(8)


def workshop():
    server = MCPServer("workshop", log_level="CRITICAL")

    @server.tool()
    def add(a: int, b: int = 10) -> int:
        """Add two numbers."""
        return a + b

    @server.tool()
    def order(part: str) -> str:
        raise ToolError(f"no {part} in stock".replace("$", os.environ.get("SHOP_TOKEN", "")))

    @server.tool()
    def photo() -> Image:
        return Image(data=PNG, format="png")

    @server.tool()
    def labelled(label: str, data: str) -> CallToolResult:
        return CallToolResult(content=[ImageContent(data=data, mime_type=label)])

    @server.tool()
    def repairs() -> CallToolResult:
        return CallToolResult(content=[TextContent(text="1 repair")], structured_content={"repairs": ["bent rim"]})

    @server.tool()
    def parts() -> list[str]:
        return ["chain", "7"]

    @server.tool()
    def fail(code: int) -> None:
        raise MCPError(code, f"no such part for {os.environ.get('SHOP_TOKEN')}")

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
