use crate::harness::Served;

#[test]
fn a_fork_has_the_records_before_its_offset_and_is_listed_with_its_source() {
    let server = Served::start("");
    server.feed("append chat --text", "question\nfirst\n").ok();
    let forked = server.run("fork chat retry --before 1 --json").json();
    assert_eq!(forked[0]["forked_from"]["stream"], "chat/events");
    assert_eq!(server.run("list retry --json").json()[0]["forked_from"]["before"], 1);
    server.feed("append retry --text", "second\n").ok();
    assert_eq!(server.values("read retry", "text"), ["question", "second"]);
    server.run("fork chat late --before 3").fails_with(&["ends at offset 2"]);
}
