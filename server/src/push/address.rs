//! Which addresses a target may have. Whoever sets a target can read its replies, so by default
//! none is in the server's own network.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};

const fn v4([a, b, c, d]: [u8; 4], prefix: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(a, b, c, d), prefix)
}

const fn v6(first: u16, second: u16, prefix: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(first, second, 0, 0, 0, 0, 0, 0), prefix)
}

const NOT_PUBLIC_V4: [Ipv4Net; 14] = [
    v4([0, 0, 0, 0], 8),        // this host
    v4([10, 0, 0, 0], 8),       // private
    v4([100, 64, 0, 0], 10),    // carrier-grade NAT
    v4([127, 0, 0, 0], 8),      // loopback
    v4([168, 63, 129, 16], 32), // Azure's host agent
    v4([169, 254, 0, 0], 16),   // link-local
    v4([172, 16, 0, 0], 12),    // private
    v4([192, 0, 0, 0], 24),     // protocol assignments
    v4([192, 0, 2, 0], 24),     // documentation
    v4([192, 168, 0, 0], 16),   // private
    v4([198, 18, 0, 0], 15),    // benchmarking
    v4([198, 51, 100, 0], 24),  // documentation
    v4([203, 0, 113, 0], 24),   // documentation
    v4([224, 0, 0, 0], 3),      // multicast, reserved and broadcast
];

const GLOBAL_UNICAST: Ipv6Net = v6(0x2000, 0, 3);
const NOT_PUBLIC_V6: [Ipv6Net; 4] = [
    v6(0x2001, 0, 23),     // protocol assignments, Teredo among them
    v6(0x2001, 0xdb8, 32), // documentation
    v6(0x2002, 0, 16),     // 6to4
    v6(0x3fff, 0, 20),     // documentation
];
/// A gateway carries these to the IPv4 address in their last four bytes.
const NAT64: Ipv6Net = v6(0x64, 0xff9b, 96);

#[derive(Clone)]
pub struct AddressGuard {
    allowed: Vec<IpNet>,
    /// Only those who could reach loopback themselves can reach a server that listens there.
    allows_loopback: bool,
}

impl AddressGuard {
    pub fn new(allowed: Vec<IpNet>, listening_on: IpAddr) -> AddressGuard {
        AddressGuard { allowed, allows_loopback: listening_on.to_canonical().is_loopback() }
    }

    pub fn allows(&self, address: IpAddr) -> bool {
        let address = address.to_canonical();
        is_public(address)
            || (self.allows_loopback && address.is_loopback())
            || self.allowed.iter().any(|range| range.contains(&address))
    }
}

fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => !NOT_PUBLIC_V4.iter().any(|range| range.contains(&address)),
        IpAddr::V6(address) if NAT64.contains(&address) => {
            is_public(Ipv4Addr::from_bits(address.to_bits() as u32).into())
        }
        IpAddr::V6(address) => {
            GLOBAL_UNICAST.contains(&address)
                && !NOT_PUBLIC_V6.iter().any(|range| range.contains(&address))
        }
    }
}

/// It does not say what a name resolved to, which would map the network for the asker.
#[derive(Debug)]
pub struct Refused;

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            "the target's address is not public, and is in no range that the server's \
             --push-allow names",
        )
    }
}

impl std::error::Error for Refused {}

#[cfg(test)]
mod tests {
    use super::*;

    fn allowed_of(addresses: &str, ranges: &[&str], listening_on: &str) -> String {
        let ranges = ranges.iter().map(|range| range.parse().unwrap()).collect();
        let guard = AddressGuard::new(ranges, listening_on.parse().unwrap());
        let allowed = addresses.split_whitespace().filter(|it| guard.allows(it.parse().unwrap()));
        allowed.collect::<Vec<_>>().join(" ")
    }

    const NOT_PUBLIC: &str = "0.0.0.0 10.1.2.3 100.64.0.0 100.127.255.255 127.0.0.1 169.254.0.1 \
        172.16.0.0 172.31.255.255 192.168.0.1 198.19.0.1 224.0.0.1 255.255.255.255 :: ::1 \
        ::ffff:127.0.0.2 ::ffff:10.1.2.3 ::ffff:169.254.0.1 ::10.1.2.3 64:ff9b::10.1.2.3 \
        64:ff9b::127.0.0.1 64:ff9b:1::1 2001::1 2002:a01:203:: fd00::1 fe80::1 fec0::1 ff02::1";

    #[test]
    fn by_default_only_public_addresses_are_allowed() {
        let public = "1.2.3.4 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 \
                      223.255.255.255 ::ffff:1.2.3.4 64:ff9b::1.2.3.4 2001:200::1 2600::1";
        assert_eq!(allowed_of(public, &[], "0.0.0.0"), public);
        assert_eq!(allowed_of(NOT_PUBLIC, &[], "0.0.0.0"), "");
    }

    #[test]
    fn a_server_on_loopback_allows_loopback_and_nothing_more() {
        assert_eq!(allowed_of(NOT_PUBLIC, &[], "127.0.0.1"), "127.0.0.1 ::1 ::ffff:127.0.0.2");
    }

    #[test]
    fn an_allowed_range_covers_its_mapped_form() {
        let allowed = allowed_of(NOT_PUBLIC, &["10.0.0.0/8", "fd00::/8"], "::");
        assert_eq!(allowed, "10.1.2.3 ::ffff:10.1.2.3 fd00::1");
    }
}
