//! Which addresses are one caller. Several schemes carry an IPv4 client in an IPv6 address, whose
//! prefix then says nothing of who it is.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// The IPv4 client that a translator in front of the proxy stands for.
pub(super) fn translated(address: IpAddr) -> IpAddr {
    let IpAddr::V6(ip) = address else {
        return address;
    };
    match ip.segments() {
        // NAT64's well-known prefix (RFC 6052), and SIIT (RFC 2765).
        [0x64, 0xff9b, 0, 0, 0, 0, ..] | [0, 0, 0, 0, 0xffff, 0, ..] => last_32_bits(ip).into(),
        [0x64, 0xff9b, 1, ..] => local_nat64(ip).into(),
        _ => address,
    }
}

/// Like [`translated`], and also the IPv4 end of a tunnel.
pub(super) fn client(address: IpAddr) -> IpAddr {
    let IpAddr::V6(ip) = address else {
        return address;
    };
    match ip.segments() {
        // 6to4 (RFC 3056) gives each IPv4 address a whole /48.
        [0x2002, ..] => Ipv4Addr::from_bits((ip.to_bits() >> 80) as u32).into(),
        // Teredo (RFC 4380) puts its server first, and the client last with every bit inverted.
        [0x2001, 0, ..] => (!last_32_bits(ip)).into(),
        _ => translated(address),
    }
}

/// The first address of the caller's network: an IPv6 host may use any address in it.
pub(super) fn network(address: IpAddr, ipv6_prefix: u8) -> IpAddr {
    match client(address) {
        IpAddr::V6(ip) => {
            let host_bits = u128::MAX.checked_shr(ipv6_prefix.into()).unwrap_or(0);
            Ipv6Addr::from_bits(ip.to_bits() & !host_bits).into()
        }
        ipv4 => ipv4,
    }
}

fn last_32_bits(ip: Ipv6Addr) -> Ipv4Addr {
    Ipv4Addr::from_bits(ip.to_bits() as u32)
}

/// An operator chooses a prefix of 48, 56, 64 or 96 bits (RFC 8215). The IPv4 address follows it,
/// passing over the ninth byte, and the rest is zero.
fn local_nat64(ip: Ipv6Addr) -> Ipv4Addr {
    match ip.octets() {
        [.., a @ 1..=255, b, 0, c, d, 0, 0, 0, 0, 0]
        | [.., a @ 1..=255, 0, b, c, d, 0, 0, 0, 0]
        | [.., 0, a @ 1..=255, b, c, d, 0, 0, 0] => Ipv4Addr::new(a, b, c, d),
        _ => last_32_bits(ip),
    }
}
