"""The command that serves one site: ``meshbandit agent``, and by itself ``meshbandit-agent``."""

from typing import Any

from meshbandit._api.command.application import Version, new_app, run_app
from meshbandit._api.command.parameters import with_flags
from meshbandit._config import AGENT_FLAGS, feed_of, flag


@with_flags(AGENT_FLAGS.values())
def agent(version: Version = False, **typed: Any) -> None:
    """Serve one site: join a coordinator, then learn with the graph's neighbours."""
    from meshbandit._api.process import serve_site
    from meshbandit._mesh.transport import find_coordinator_key
    from meshbandit._site.runtime import AgentOptions

    flags = {
        name: AGENT_FLAGS[name].convert(value, flag(name))
        for name, value in typed.items()
        if value not in (None, "") or (value is not None and AGENT_FLAGS[name].is_required)
    }
    flags["coordinator_key"] = find_coordinator_key(flags.get("coordinator_key"))
    serve_site(AgentOptions(feed=feed_of(flags), **flags))


def main() -> None:
    app = new_app()
    app.command()(agent)
    run_app(app, "meshbandit-agent")
