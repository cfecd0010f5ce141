"""Stands in for an application in a pod, given the URLs of sidecars.

It chooses and rewards at each sidecar until SIGTERM, and prints how many rewards were acknowledged.
"""

import json
import os
import signal
import sys
import time
import urllib.request

HEADERS = {"Authorization": f"Bearer {os.environ.get('MESHBANDIT_HTTP_TOKEN', '').strip()}"}
counts = {"rewarded": 0, "retried": 0}


def post(url, body):
    request = urllib.request.Request(url, json.dumps(body).encode(), HEADERS)
    while True:
        try:
            with urllib.request.urlopen(request, timeout=5) as response:
                return json.load(response)
        except OSError:
            counts["retried"] += 1
            time.sleep(0.2)


def main(urls):
    signals = []
    signal.signal(signal.SIGTERM, lambda *details: signals.append(details))
    while not signals:
        for url in urls:
            choice = post(f"{url}/choose", {})
            post(f"{url}/reward", {"id": choice["id"], "value": int(choice["arm"] == "variant")})
            counts["rewarded"] += 1
        print(json.dumps(counts), flush=True)
        time.sleep(0.1)


if __name__ == "__main__":
    main(sys.argv[1:])
