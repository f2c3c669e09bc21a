"""Each module here fills a workspace with one area's objects, for the isolation test.

Its `seed(api, mark)` is given an admin's key to a workspace with the project and workflow `{mark}/{mark}`. It
puts `mark` in every slug, id and name that it chooses. It returns `{route: [(method, path, body), ...]}` for each
of its API routes: requests that succeed, in that order, for the workspace's own admin. A request that names no
object, such as a list or a plain create, has `{mark}` nowhere in it and no id in its path.
"""
