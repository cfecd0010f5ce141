"""The commands that add sites to a mesh, take them back, and remove them."""

import msgspec
from msgspec.structs import replace

from meshbandit._base import InputError, checked_name, limits, listing, suggestion
from meshbandit._mesh.messages import AddSite, Done, ListSites, RemoveSite
from meshbandit._results import site_overview
from meshbandit_coordinator._commands.tasks import CommandContext, Steps
from meshbandit_coordinator._membership import MemberRecord, Mesh

_HANDOVER_SECONDS = 20.0  # For a site that is being removed, to hand in its last totals.


def list_all(context: CommandContext, command: ListSites) -> Steps[Done]:
    poll = yield from context.poll()
    mesh, states, rows = context.mesh, context.session.agents.site_states, {}
    for site, entry in enumerate(mesh.record.sites):
        heard = states.get(site) if site in poll.answered else None
        overview = site_overview(heard, mesh.config.sites)
        if entry.membership != "member":
            overview = replace(overview, state=entry.membership)
        links = sorted(mesh.neighbours.get(site, ())) if mesh.record.has_started else []
        rows[entry.name] = msgspec.to_builtins(overview) | {"links": [*map(mesh.name_of, links)]}
    return Done("", unreached=context.unreached(poll.answered), sites=rows)


def add(context: CommandContext, command: AddSite) -> Steps[Done]:
    yield from _wait_for_turn(context)
    mesh, name = context.mesh, checked_name(command.name, "site")
    site, neighbours = mesh.number_of(name), _neighbours(mesh, command.neighbours)
    if site is None or mesh.record.sites[site].membership == "removed":
        site, is_changed = _invite(context, name, neighbours), True
    elif mesh.record.sites[site].membership == "invited":
        is_changed = False
    else:
        is_changed = yield from _take_back(context, site, neighbours)
    unreached = yield from context.wait_until_in_force()
    entry = mesh.record.sites[site]
    if entry.is_open:
        message = f"site {name} may join: start its agent with --site {name}"
    elif entry.is_awaited:
        message = f"site {name} takes part as soon as it can be linked"
    else:
        message = f"site {name} takes part"
    restarted = [each.config.name for each in mesh.running() if not each.keeps_evidence]
    warning = f"these experiments lose their evidence when it joins: {listing(restarted)}"
    return Done(message, is_changed, unreached, [warning] if restarted and is_changed else [])


def _neighbours(mesh: Mesh, names: list[str] | None) -> list[int] | None:
    if names is None:
        return None
    sites, numbers = mesh.record.sites, [_number(mesh, name) for name in names]
    if absent := [n for n in numbers if sites[n].membership in ("invited", "removed")]:
        raise InputError(f"--neighbours: {listing(map(mesh.name_of, absent))} is not in the mesh")
    if not set(numbers) & set(mesh.present()):
        raise InputError("--neighbours must name at least one site that takes part now")
    return numbers


def _invite(context: CommandContext, name: str, neighbours: list[int] | None) -> int:
    """The graph changes only when the site's agent comes, so that nobody has to wait for it."""
    mesh, sites = context.mesh, context.mesh.record.sites
    site = mesh.number_of(name)
    if site is None and len(sites) >= limits.SOCKET_AGENTS:
        raise InputError(f"this mesh has had {limits.SOCKET_AGENTS:,} sites, which is the limit")
    entry = MemberRecord(name, "invited", has_moved=True, is_open=True, neighbours=neighbours)
    site = mesh.invite(entry)
    if (former := context.session.agents.admissions.by_site.get(site)) is not None:
        context.session.agents.admissions.dismiss(former)
        context.records.forget(former)
    return site


def _take_back(context: CommandContext, site: int, neighbours: list[int] | None) -> Steps[bool]:
    """Let a known site into every experiment and, if its agent is silent, let another serve it."""
    mesh, entry = context.mesh, context.mesh.record.sites[site]
    poll = yield from context.poll({site})
    is_alive = site in poll.answered
    is_left_out = entry.membership == "evicted" or any(
        site not in each.assignments or site in each.failures for each in mesh.running()
    )
    if is_alive and not is_left_out and not entry.has_moved:
        raise InputError(f"the mesh already has a site called {entry.name!r}, and it takes part")
    if entry.membership not in ("member", "evicted") or (is_alive and not is_left_out):
        return False
    is_new = not entry.is_awaited
    entry.is_awaited, entry.is_open, entry.has_moved = True, not is_alive, True
    entry.neighbours = neighbours or entry.neighbours
    context.records.save(mesh.record)
    return is_new


def remove(context: CommandContext, command: RemoveSite) -> Steps[Done]:
    yield from _wait_for_turn(context)
    mesh = context.mesh
    site = _number(mesh, command.name)
    entry = mesh.record.sites[site]
    is_new = entry.membership != "removed"
    if entry.membership == "member":
        mesh.check_removal(site)
        entry.membership = "leaving"
        mesh.revise()
    elif is_new:
        mesh.remove_site(site)
    while entry.membership == "leaving":
        yield
    was_in_time = mesh.has_final_counts_of(site)  # Later ones are in the results, not the evidence.
    unreached = yield from context.wait_until_in_force()
    warnings = []
    if not was_in_time:
        warnings.append(
            f"{entry.name} did not hand in its last counts in time. The results get them only if"
            " its agent is heard from again"
        )
        if context.session.on_loss != "evict" and any(
            each.keeps_evidence and not each.config.private for each in mesh.running()
        ):
            warnings.append(
                "without --on-loss evict, which periods a lost site had reported can depend on its"
                " rewards, so the error bound does not cover the periods that were open"
            )
    if private := [e.config.name for e in mesh.running() if e.config.private and e.keeps_evidence]:
        warnings.append(
            f"the periods that were open at {entry.name} count without its requests, because a"
            f" private site hands its totals to nobody: {listing(private)}"
        )
    return Done(f"site {entry.name} is removed", is_new, unreached, warnings)


def finish_removal(context: CommandContext, site: int) -> Steps[None]:
    """Remove a site that is leaving, once it has handed in its counts or has stopped answering."""
    mesh, deadline = context.mesh, context.now + _HANDOVER_SECONDS
    while context.now < deadline:
        poll = yield from context.poll({site})
        if site not in poll.answered or mesh.has_final_counts_of(site):
            break
        yield from context.pause(0.2)
    if mesh.record.sites[site].membership == "leaving":
        mesh.remove_site(site)


def _wait_for_turn(context: CommandContext) -> Steps[None]:
    """Each change of the graph is checked against the one that the change before it has left."""
    yield from context.require_changeable()
    if not context.mesh.record.has_started:
        missing = listing(context.session.agents.admissions.missing())
        raise InputError(f"sites can change once the first ones have joined; missing: {missing}")
    yield from context.wait_for_removal()


def _number(mesh: Mesh, name: str) -> int:
    site = mesh.number_of(name)
    if site is None:
        known = [each.name for each in mesh.record.sites if each.membership != "removed"]
        raise InputError(f"the mesh has no site {name!r:.220}; {suggestion(name, known)}")
    return site
