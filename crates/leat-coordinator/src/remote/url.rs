//! URLs with several hosts. No message here quotes a part that could be a password.

use std::collections::BTreeMap;

use leat_core::{Context, Error, Result, nearest};

use crate::names::unescape;

/// `scheme://[user[:password]@]host[:port][,host[:port]]…[/path][?name=value&…]`
pub(crate) struct Url {
    /// An IPv6 address is without its brackets.
    pub hosts: Vec<(String, u16)>,
    /// Without its first slash.
    pub path: String,
    scheme: String,
    /// With `user` and `password`.
    parameters: BTreeMap<String, String>,
}

impl Url {
    /// `known` lists the parameters that it may have.
    pub fn parse(url: &str, default_port: u16, known: &[&str]) -> Result<Self> {
        let (scheme, rest) = url.split_once("://").ok_or_else(|| Error::invalid("a URL starts with a scheme"))?;
        let place = || format!("the {scheme}:// URL");
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        if login.contains(['/', '?']) {
            let cause = "write / and ? in a password as %2F and %3F, and @ after the host as %40";
            return Err(Error::invalid(cause)).context(place);
        }
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (hosts, path) = rest.split_once('/').unwrap_or((rest, ""));
        let hosts =
            hosts.split(',').map(|host| parse_host(host, default_port)).collect::<Result<_>>().context(place)?;
        let mut url = Self { hosts, path: unescape(path), scheme: scheme.to_owned(), parameters: BTreeMap::new() };

        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let given = [("user", user), ("password", password)].into_iter().filter(|(_, value)| !value.is_empty());
        url.parameters.extend(given.map(|(name, value)| (name.to_owned(), unescape(value))));
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let (name, value) = parse_parameter(parameter, known).context(|| url.describe())?;
            url.parameters.insert(name.to_owned(), unescape(value));
        }
        Ok(url)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.parameters.get(name).map(String::as_str)
    }

    /// Takes a parameter that the URL lacks from the environment.
    pub fn fall_back(&mut self, name: &str, variable: &str) {
        if let Some(value) = std::env::var(variable).ok().filter(|value| !value.is_empty()) {
            self.parameters.entry(name.to_owned()).or_insert(value);
        }
    }

    pub fn describe_hosts(&self) -> String {
        let describe = |(host, port): &(String, u16)| match host.contains(':') {
            true => format!("[{host}]:{port}"),
            false => format!("{}:{port}", host.replace('/', "%2F")),
        };
        self.hosts.iter().map(describe).collect::<Vec<_>>().join(",")
    }

    /// The URL without its login and parameters.
    pub fn describe(&self) -> String {
        format!("{}://{}/{}", self.scheme, self.describe_hosts(), self.path)
    }
}

fn parse_host(text: &str, default_port: u16) -> Result<(String, u16)> {
    let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        Some((host, port)) => (host, port.parse().ok().filter(|&port| port > 0)),
        None => (text, Some(default_port)),
    };
    let port = port.ok_or_else(|| Error::invalid("a port must be a number from 1 to 65535"))?;
    match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(address) if address.parse::<std::net::Ipv6Addr>().is_ok() => Ok((address.to_owned(), port)),
        None if !host.is_empty() && !host.contains([':', '[', ']', ' ']) => Ok((unescape(host), port)),
        _ => Err(Error::invalid("a host is missing or malformed; write HOST:PORT, or [ADDRESS]:PORT for IPv6")),
    }
}

fn parse_parameter<'a>(text: &'a str, known: &[&str]) -> Result<(&'a str, &'a str)> {
    let (name, value) = text.split_once('=').ok_or_else(|| Error::invalid("write each parameter as NAME=VALUE"))?;
    if known.contains(&name) {
        return Ok((name, value));
    }
    Err(Error::invalid(match nearest(name, known.iter().copied()) {
        Some(meant) => format!("unknown parameter `{name}`; did you mean `{meant}`?"),
        None => format!("a parameter is unknown; these are known: {}", known.join(", ")),
    }))
}
