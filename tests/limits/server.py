"""An MCP server with one tool on each of its `pages`. A call gives a list nested `n` deep."""

import json
import sys

if __name__ == "__main__":
    shape = json.loads(sys.argv[1])
    for request in filter(lambda message: "id" in message, map(json.loads, sys.stdin)):
        given = request.get("params") or {}
        page, data = int(given.get("cursor") or 1), 0
        for _ in range(given.get("arguments", {}).get("n", 0)):
            data = [data]
        schema = {"type": "object", **shape.get("schema", {})}
        result = {
            "initialize": {
                "protocolVersion": given.get("protocolVersion"),
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "shapes", "version": "1"},
            },
            "tools/list": {"tools": [{"name": f"t{page}", "inputSchema": schema}]}
            | ({"nextCursor": str(page + 1)} if page < shape.get("pages", 1) else {}),
            "tools/call": {"content": [], "structuredContent": {"data": data}},
        }.get(request["method"])
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "No"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
