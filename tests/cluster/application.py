"""Stands in for an application in a pod, given the agents' URLs or else MESHBANDIT_URL.

It calls until SIGTERM, and prints after each turn what has been acknowledged.
"""

import json
import os
import signal
import sys
import time
import urllib.request

HEADERS = {"Authorization": f"Bearer {os.environ.get('MESHBANDIT_HTTP_TOKEN')}"}
counts, arms = {"rewarded": 0, "retried": 0}, []


def post(url, body):
    request = urllib.request.Request(url, json.dumps(body).encode(), HEADERS)
    while True:
        try:
            with urllib.request.urlopen(request, timeout=5) as response:
                return json.load(response)
        except OSError:
            counts["retried"] += 1
            time.sleep(0.2)


def reward_at(urls):
    for url in urls:
        choice = post(f"{url}/choose", {})
        post(f"{url}/reward", {"id": choice["id"], "value": int(choice["arm"] == "variant")})
        counts["rewarded"] += 1


def serve_next_visitor(url):
    """Every replica meets the same visitors, in the same order, and sells to each."""
    key = f"visitor-{counts['rewarded']}"
    arms.append(post(f"{url}/choose", {"key": key})["arm"])
    post(f"{url}/track", {"key": key, "event": "orders", "id": os.environ["HOSTNAME"]})
    counts["rewarded"] += 1


def main(urls):
    signals = []
    signal.signal(signal.SIGTERM, lambda *details: signals.append(details))
    while not signals:
        if urls:
            reward_at(urls)
        else:
            serve_next_visitor(os.environ["MESHBANDIT_URL"])
        print(json.dumps(counts), flush=True)
        time.sleep(0.1)
    print(json.dumps({**counts, "arms": arms}))


if __name__ == "__main__":
    main(sys.argv[1:])
