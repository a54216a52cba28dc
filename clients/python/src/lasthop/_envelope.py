"""Where an envelope says that a result is owed, by the rules of docs/reference/rules.md."""

from ._events import Event, as_id
from ._messages import Place

ADDRESS_FIELDS = ("origin_surface", "origin_thread", "final_surface", "final_thread")


def has_address(envelope: Event) -> bool:
    return not envelope.keys().isdisjoint(ADDRESS_FIELDS)


def owed_place(envelope: Event) -> Place:
    get = envelope.get
    origin, parent_id = get("origin_surface"), get("parent_id")
    surface = get("final_surface") or ("agent" if parent_id else origin)
    usual = parent_id if surface == "agent" else None
    is_origin = str(surface).lower() == str(origin).lower()
    thread = get("final_thread") or usual or (get("origin_thread") if is_origin else None)
    return Place(as_id(surface), as_id(thread))


def failure_place(envelope: Event) -> Place | None:
    """Where word of a failure is owed, if that is elsewhere."""
    surface, thread = envelope.get("failure_surface"), envelope.get("failure_thread")
    if not (surface or thread):
        return None
    return Place(as_id(surface or owed_place(envelope).surface), as_id(thread))
