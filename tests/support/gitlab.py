"""A stand-in for GitLab's REST API, written from its documentation."""

import re
from itertools import count
from urllib.parse import unquote

from tests.support.http import Response, Server

PROJECT, NUMBER, BOT = 42, 7, 501
ACCESS_TOKEN, JOB_TOKEN = "access-token", "job-token"


def refusal(status, message):
    return Response(status, {"message": f"{status} {message}"})


class GitLab(Server):
    def __init__(self):
        self.branches, self.files = {}, {}
        """Names to commits, and commits to their files."""
        self.notes, self.quick_actions = [], []
        self.request = {"target_branch": "release/1", "labels": []}
        self.diffs, self.label_events = [], []
        self.intercept = lambda request: None
        self._ids = count(1)
        super().__init__()
        self.url = f"{self.origin}/api/v4"

    def add_note(self, body, author=BOT, system=False):
        self.notes.append({"id": next(self._ids), "body": body, "author": {"id": author}, "system": system})
        return self.notes[-1]

    def handle(self, request):
        if response := self.intercept(request):
            return response
        member = request.headers.get("private-token") == ACCESS_TOKEN
        # A job's token reads commits, raw files, merge requests and notes, and nothing else.
        reader = request.headers.get("job-token") == JOB_TOKEN and request.method == "GET"
        if request.path == "/api/v4/user" and member:
            return Response(200, {"id": BOT, "username": f"project_{PROJECT}_bot"})
        if not (member or reader) or request.path == "/api/v4/user":
            return refusal(401, "Unauthorized")
        path = request.path.removeprefix(f"/api/v4/projects/{PROJECT}")
        if found := re.fullmatch(r"/repository/commits/([^/]+)", path):
            commit = self._commit(unquote(found[1]))
            return Response(200, {"id": commit}) if commit else refusal(404, "Commit Not Found")
        if found := re.fullmatch(r"/repository/files/([^/]+)/raw", path):
            if not (commit := self._commit(request.query["ref"])):
                return refusal(404, "Commit Not Found")
            data = self.files[commit].get(unquote(found[1]))
            return refusal(404, "File Not Found") if data is None else Response(200, data)
        lists = {"": self.request} | (
            {"/diffs": self.diffs, "/resource_label_events": self.label_events} if member else {}
        )
        if (known := lists.get(path.removeprefix(f"/merge_requests/{NUMBER}"))) is not None:
            return Response(200, known)
        if found := re.fullmatch(rf"/merge_requests/{NUMBER}/notes(?:/(\d+))?", path):
            return self._list(request) if request.method == "GET" else self._write(request, found[1])
        return refusal(404, "Project Not Found")

    def _commit(self, name):
        return name if name in self.files else self.branches.get(name)

    def _list(self, request):
        page, size = int(request.query.get("page", 1)), min(int(request.query.get("per_page", 20)), 100)
        following = page + 1 if page * size < len(self.notes) else ""
        return Response(200, self.notes[::-1][(page - 1) * size : page * size], {"x-next-page": following})

    def _write(self, request, number):
        body = request.json["body"]
        self.quick_actions += re.findall(r"(?m)^/\w+", body)
        if (request.method, number) == ("POST", None):
            return Response(201, self.add_note(body))
        for note in self.notes:
            if request.method == "PUT" and str(note["id"]) == number:
                if note["author"]["id"] != BOT or note["system"]:
                    return refusal(403, "Forbidden")
                note["body"] = body
                return Response(200, note)
        return refusal(404, "Not found")
