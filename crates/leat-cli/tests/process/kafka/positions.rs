//! Where a run starts and ends, and what the consumer group is told.

use super::*;

#[test]
fn a_read_starts_and_ends_where_it_is_told() {
    let kafka = Kafka::start();
    let topic = kafka.topic("in", 2);
    let time = |n: i32| 4_000_000_000_000 + i64::from(n);
    topic.write((0..10).map(|n| Record { timestamp: Some(time(n)), ..number(n).to(n % 2) }));
    let at =
        |side: &str, n| format!(", 'scan.{side}.mode' = 'timestamp', 'scan.{side}.timestamp-millis' = '{}'", time(n));
    let given = |side: &str, offsets: &str| {
        format!(", 'scan.{side}.mode' = 'specific-offsets', 'scan.{side}.specific-offsets' = '{offsets}'")
    };
    let cases = [
        (at("startup", 3) + &at("bounded", 7), "3 4 5 6"),
        (at("startup", 9) + &at("bounded", 99), "9"),
        (given("startup", "partition:0,offset:4") + &given("bounded", "partition:1,offset:2"), "1 3 8"),
        (format!(", 'scan.startup.mode' = 'latest-offset'{BOUNDED}"), ""),
    ];
    for (options, expected) in cases {
        let read = rows(&format!("{} SELECT n FROM t ORDER BY n", table("t", "n INT", &topic, &options)));
        assert_eq!(read.join(" "), expected, "{options}");
    }
    let beyond = table("t", "n INT", &topic, &given("startup", "partition:2,offset:0"));
    query(&format!("{beyond} SELECT n FROM t")).code(2).says(&["has no partition 2"]);
}

#[test]
fn the_group_is_told_the_next_offset_and_a_new_run_starts_there() {
    let (kafka, group) = (Kafka::start(), unique("group"));
    let topic = kafka.topic("in", 2);
    topic.write(numbers(0..10));
    let options = format!(", 'properties.group.id' = '{group}'{BOUNDED}");
    let sandbox = Sandbox::new(&copy_to_files(&topic, &options));
    sandbox.ok("run job.sql");
    assert_eq!(topic.group_offsets(&group), [Some(10), Some(0)]);
    topic.write(numbers(10..12));
    sandbox.leat("run job.sql").code(2).says(&["--new-run"]);
    sandbox.ok("run job.sql --new-run");
    assert_eq!(copied(&sandbox), Vec::from_iter(0..12));

    let strict = format!(", 'properties.group.id' = '{group}-new', 'properties.auto.offset.reset' = 'none'");
    Sandbox::new(&copy_to_files(&topic, &strict)).leat(RUN).code(1).says(&["has no offset for kafka://"]);
}

#[test]
fn the_group_is_told_nothing_that_is_not_committed() {
    let (kafka, group) = (Kafka::start(), unique("group"));
    let topic = kafka.topic("in", 1);
    topic.write(numbers(0..10));
    let sandbox = Sandbox::new(&copy_to_files(&topic, &format!(", 'properties.group.id' = '{group}'")));
    sandbox.kill_at("stored", "run job.sql --catch-up --commit-interval 1h").killed();
    assert_eq!(topic.group_offsets(&group), [None]);
    let mut worker = sandbox.start(RUN);
    worker.until(|| topic.group_offsets(&group) == [Some(10)]);
}

#[test]
fn latest_is_resolved_once() {
    let kafka = Kafka::start();
    let topic = kafka.topic("in", 1);
    topic.write(numbers(50..60));
    let sandbox = Sandbox::new(&copy_to_files(&topic, ", 'scan.startup.mode' = 'latest-offset'"));
    sandbox.kill_at("started", RUN).killed();
    topic.write(numbers(0..5));
    sandbox.ok(CATCH_UP);
    assert_eq!(copied(&sandbox), [0, 1, 2, 3, 4]);
}

#[test]
fn bounds_are_resolved_once() {
    let kafka = Kafka::start();
    let topic = kafka.topic("in", 1);
    topic.write(numbers(0..5));
    let sandbox = Sandbox::new(&copy_to_files(&topic, BOUNDED));
    sandbox.kill_at("started", RUN).killed();
    topic.grow_to(2);
    topic.write([number(5), number(6).to(1)]);
    sandbox.ok(RUN);
    assert_eq!(copied(&sandbox), [0, 1, 2, 3, 4]);
}

#[test]
fn an_upgrade_can_add_a_topic_and_keeps_its_positions() {
    let kafka = Kafka::start();
    let [first, second] = ["a", "b"].map(|name| kafka.topic(name, 1));
    first.write(numbers(0..3));
    second.write(numbers(3..6));
    let sandbox = Sandbox::new(&copy_to_files(&first, ""));
    sandbox.ok(CATCH_UP);
    sandbox.write("job.sql", copy_to_files(&Topic { name: format!("{};{}", first.name, second.name), ..first }, ""));
    sandbox.ok("run job.sql --catch-up --upgrade");
    assert_eq!(copied(&sandbox), Vec::from_iter(0..6));
}
