"""Hosts in network namespaces, with the soak's own namespace as the router between them."""

from pathlib import Path

from system.containers import output_of


class Network:
    """A partition drops only what is routed, so the soak itself always reaches every host."""

    def __init__(self):
        self.addresses = {}
        output_of("mount", "-t", "tmpfs", "tmpfs", "/run")  # Keeps the namespaces' names private.
        output_of("ip", "link", "set", "lo", "up")
        Path("/proc/sys/net/ipv4/ip_forward").write_text("1")

    def add_host(self, name):
        prefix = f"10.0.{len(self.addresses) + 1}"
        output_of("ip", "netns", "add", name)
        output_of("ip", "link", "add", name, "type", "veth", "peer", "name", "eth0", "netns", name)
        output_of("ip", "address", "add", f"{prefix}.1/24", "dev", name)
        output_of("ip", "link", "set", name, "up")
        steps = "link set lo up", "link set eth0 up", f"address add {prefix}.2/24 dev eth0"
        steps += (f"route add default via {prefix}.1",)
        output_of("ip", "-n", name, "-batch", "-", input="\n".join(steps))
        self.addresses[name] = f"{prefix}.2"

    def cut_off(self, names):
        """Silently drop every packet between these hosts and the others."""
        side = "{" + ", ".join(self.addresses[name] for name in names) + "}"
        rules = f"""table ip partition {{ chain crossing {{
            type filter hook forward priority 0
            ip saddr {side} ip daddr != {side} drop
            ip daddr {side} ip saddr != {side} drop
        }}; }}"""
        output_of("nft", "-f", "-", input=rules)

    def cut_links(self, pairs):
        """Silently drop every packet between the two hosts of each pair, and no others."""
        ends = [[self.addresses[name] for name in pair] for pair in pairs]
        drops = [f"ip saddr {a} ip daddr {b} drop" for each in ends for a, b in (each, each[::-1])]
        chain = "\n".join(["type filter hook forward priority 0", *drops])
        rules = (
            f"table ip links\nflush table ip links\ntable ip links {{ chain cut {{\n{chain}\n}}; }}"
        )
        output_of("nft", "-f", "-", input=rules)

    def heal(self):
        output_of("nft", "delete", "table", "ip", "partition")
