"""A stand-in for GitHub's REST API."""

import base64
import re
from itertools import count
from urllib.parse import unquote

from tests.support.http import Response, Server

BASE, HEAD, MERGE = "b" * 40, "c" * 40, "d" * 40
BOT = "github-actions[bot]"
NOT_FOUND = Response(404, {"message": "Not Found"})
ACCEPT = "safety-gate: accept"
BASELINE, CONFIG = "safety-baseline.json", "safety-gate.yaml"


def pull(labels=(), repo="acme/app", base=BASE, head=HEAD, **facts):
    described = {
        "number": 7,
        "head": {"sha": head, "repo": {"full_name": repo}},
        "base": {"sha": base, "ref": "main", "repo": {"full_name": "acme/app"}},
        "labels": [{"name": name} for name in labels],
    }
    return {"pull_request": described | facts}


class GitHub(Server):
    def __init__(self):
        self.files = {BASE: {}, HEAD: {}, MERGE: {}}
        self.parents = [BASE, HEAD]
        self.comments, self.pulls, self.changed = [], [], []
        self.wraps_content = False
        self.intercept = lambda request: None
        self._ids = count(1)
        super().__init__()
        self.url = f"{self.origin}/api/v3"

    def add_comment(self, body, author=BOT):
        self.comments.append({"id": next(self._ids), "body": body, "user": {"login": author}})
        return self.comments[-1]

    def handle(self, request):
        if response := self.intercept(request):
            return response
        if request.path == "/api/v3/user":
            return Response(403, {"message": "Resource not accessible by integration"})
        path = re.sub(r"^/api/v3/(repos/acme/app|repositories/1)", "", request.path)
        if found := re.fullmatch(r"/contents/(.+)", path):
            return self._file(request, unquote(found[1]))
        if path.startswith("/git/commits/") and path.rpartition("/")[2] in self.files:
            return Response(200, {"parents": [{"sha": sha} for sha in self.parents]})
        if path == "/pulls/7/files":
            return self._page(request, path, self.changed)
        if path == "/pulls":
            return Response(200, self.pulls)
        if found := [pull for pull in self.pulls if path == f"/pulls/{pull['number']}"]:
            return Response(200, found[0])
        return self._comments(request, path)

    def _file(self, request, name):
        data = self.files.get(request.query["ref"], {}).get(name)
        if data is None:
            return NOT_FOUND
        if self.wraps_content or "raw" not in request.headers["accept"]:
            return Response(200, {"type": "file", "encoding": "base64", "content": base64.b64encode(data).decode()})
        return Response(200, data)

    def _page(self, request, path, items):
        page, size = int(request.query.get("page", 1)), int(request.query.get("per_page", 30))
        link = f'<{self.url}/repositories/1{path}?per_page={size}&page={page + 1}>; rel="next"'
        more = {"link": link} if page * size < len(items) else {}
        return Response(200, items[(page - 1) * size : page * size], more)

    def _comments(self, request, path):
        if request.method != "GET" and len(request.json["body"]) > 65536:
            return Response(422, {"message": "Body is too long"})
        if path == "/issues/7/comments" and request.method == "POST":
            return Response(201, self.add_comment(request.json["body"]))
        if path == "/issues/7/comments":
            return self._page(request, path, self.comments)
        for comment in self.comments:
            if (request.method, path) == ("PATCH", f"/issues/comments/{comment['id']}"):
                comment["body"] = request.json["body"]
                return Response(200, comment)
        return NOT_FOUND
