//! Edits to URLs that may have several hosts.

/// A URL up to its `?`, and its parameters. The `url` crate does not read a list of hosts.
fn split_parameters(url: &str) -> (&str, impl Iterator<Item = &str>) {
    let (place, query) = url.split_once('?').unwrap_or((url, ""));
    (place, query.split('&').filter(|parameter| !parameter.is_empty()))
}

fn join_parameters<'a>(place: &str, parameters: impl Iterator<Item = &'a str>) -> String {
    format!("{place}?{}", parameters.collect::<Vec<_>>().join("&")).trim_end_matches('?').to_owned()
}

/// One job's own part of a coordinator: a child of ZooKeeper's path, or a `job` in PostgreSQL.
pub fn for_job(coordinator: &str, job: &str) -> String {
    let (place, parameters) = split_parameters(coordinator);
    if place.starts_with("zk://") {
        return join_parameters(&format!("{}/{job}", place.trim_end_matches('/')), parameters);
    }
    let own = format!("job={job}");
    join_parameters(place, parameters.filter(|parameter| !parameter.starts_with("job=")).chain([own.as_str()]))
}

/// A URL that is fit to show.
pub fn without_password(url: &str) -> String {
    let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
    let (place, parameters) = split_parameters(rest.rsplit_once('@').map_or(rest, |(_, rest)| rest));
    join_parameters(&format!("{scheme}://{place}"), parameters.filter(|parameter| !parameter.starts_with("password=")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_job_has_its_own_part_of_the_coordinator() {
        assert_eq!(for_job("zk://u:p@a:1,b:2", "7"), "zk://u:p@a:1,b:2/7");
        assert_eq!(for_job("zk://a/leat/?sslmode=disable", "7"), "zk://a/leat/7?sslmode=disable");
        assert_eq!(for_job("postgres://a,b/leat", "7"), "postgres://a,b/leat?job=7");
        assert_eq!(for_job("postgres://a/leat?job=x&user=u", "7"), "postgres://a/leat?user=u&job=7");
    }

    #[test]
    fn no_password_is_shown() {
        assert_eq!(without_password("postgres://u:p@ss@a:1,b/leat?job=x"), "postgres://a:1,b/leat?job=x");
        assert_eq!(without_password("postgres://a/leat?password=p"), "postgres://a/leat");
    }
}
