//! Follows that ask for less: `last`, `where` and `under`.

use anabranch::{Batch, Data, FollowOptions, JobSpec, Start, StreamHandle};
use serde_json::json;

use crate::harness::*;

fn call(number: u32) -> Data {
    Data::raw_json(format!(r#"{{"type":"call","tool":{{"n":{number}}}}}"#))
}

fn shown(number: u32) -> String {
    String::from_utf8(call(number).bytes.into()).unwrap()
}

fn calls(options: FollowOptions) -> FollowOptions {
    options.matching("type", "call")
}

/// A root, its child `a/b` and its grandchild `web`, each with a call and a token.
async fn tree(world: &World) -> Test<StreamHandle> {
    let (run, parent) = world.writer("run");
    parent.append(Batch::from(call(1)).with("plan").link("a/b", "child")).await?;
    let child = Batch::from(call(2)).with("think").link("web", "leaf");
    world.stream("child").producer().append(child).await?;
    world.stream("leaf").producer().append(Batch::from(call(3)).with("page").complete(&0)).await?;
    parent.append("answer").await?;
    Ok(run)
}

async fn where_drops_only_data_and_any_position_resumes_with_any_filter(world: World) -> Test {
    let run = tree(&world).await?;
    let whole = items(&run, FollowOptions::default()).await?;
    let filtered = items(&run, calls(FollowOptions::default())).await?;
    let is_kept =
        |line: &String| !["plan", "think", "page", "answer"].iter().any(|it| line.ends_with(it));
    let kept = |items| lines(items).into_iter().filter(is_kept).collect::<Vec<_>>();
    assert_eq!((lines(&filtered), filtered.len()), (kept(&whole), whole.len() - 4));

    for (index, item) in whole.iter().enumerate() {
        let rest = items(&run, calls(FollowOptions::after(item.position.clone()))).await?;
        assert_eq!(lines(&rest), kept(&whole[index + 1..]));
    }
    let rest = items(&run, FollowOptions::after(filtered[0].position.clone())).await?;
    assert_eq!(lines(&rest), lines(&whole[1..]));

    let deeper = items(&run, calls(FollowOptions::default()).matching("tool.n", 2.0)).await?;
    assert_eq!(deeper.iter().filter_map(|item| item.data()).collect::<Vec<_>>(), [&call(2)]);
    Ok(())
}

async fn under_gives_one_branch_with_whole_paths(world: World) -> Test {
    let run = tree(&world).await?;
    let whole = view(&run).await?;
    for (path, prefix, count) in [(&["a/b"][..], "a/b", 9), (&["a/b", "web"], "a/b/web", 5)] {
        let branch = lines(&items(&run, FollowOptions::default().under(path)?).await?);
        assert_eq!(branch.len(), count);
        assert!(branch.iter().eq(whole.iter().filter(|line| line.starts_with(prefix))));
    }
    assert!(items(&run, FollowOptions::default().under(["a"])?).await?.is_empty());
    Ok(())
}

async fn last_starts_at_the_data_that_it_counts_and_goes_on(world: World) -> Test {
    let run = tree(&world).await?;
    let whole = view(&run).await?;
    let last = async |options| Test::Ok(lines(&items(&run, options).await?));
    let from = |first: &str| &whole[whole.iter().position(|line| line == first).unwrap()..];
    assert_eq!(last(FollowOptions::last(2)).await?, from("a/b/web: page"));
    assert_eq!(last(FollowOptions::last(4)).await?, from("a/b: think"));
    assert_eq!(last(FollowOptions::last(8)).await?, whole);
    assert!(last(FollowOptions::last(0)).await?.is_empty());
    assert_eq!(last(calls(FollowOptions::last(2))).await?[0], format!("a/b: {}", shown(2)));
    assert_eq!(last(FollowOptions::last(1).under(["a/b"])?).await?[0], "a/b/web: page");

    let mut live = run.follow_with(FollowOptions::last(1));
    live.started().await?;
    run.producer().append("later").await?;
    world.restart().await?;
    assert_eq!(take(&mut live, 2).await?, ["answer", "later"]);
    Ok(())
}

async fn a_jobs_own_records_neither_match_nor_count(world: World) -> Test {
    let (run, parent) = world.writer("run");
    let first = Batch::from(json!({"attempt": 1})).with(JobSpec::new("work", "a").linked("job"));
    parent.append(first).await?;
    world.claim().await?;
    let whole = view(&run).await?;
    assert_eq!(whole.last().unwrap(), "job: started 1");
    assert_eq!(lines(&items(&run, FollowOptions::last(1)).await?), whole);
    let matching = items(&run, FollowOptions::default().matching("attempt", 1)).await?;
    assert_eq!(lines(&matching), whole[..whole.len() - 1]);
    Ok(())
}

async fn a_position_moves_on_while_nothing_matches_and_a_reconnect_keeps_the_filter(
    world: World,
) -> Test {
    let (run, producer) = world.writer("run");
    producer.append("old").await?;
    let mut live = run.follow_with(calls(FollowOptions::now()));
    live.started().await?;
    producer.append("hidden").await?;
    let mut consumer = run.consumer("calls").await?;
    loop {
        assert!(live.advance().await?.unwrap().is_empty());
        consumer.save(live.position().unwrap()).await?;
        if consumer.info().await?.lag == 0 {
            break;
        }
    }
    world.restart().await?;
    producer.append(Batch::from("hidden too").with(call(1)).with(call(2))).await?;
    assert_eq!(take(&mut live, 2).await?, [shown(1), shown(2)]);

    let mut resumed = consumer.follow_with(FollowOptions::last(1).no_wait());
    assert_eq!(rest(&mut resumed).await?, ["hidden too".into(), shown(1), shown(2)]);
    Ok(())
}

async fn a_bad_filter_is_refused_with_its_cause(world: World) -> Test {
    let run = tree(&world).await?;
    let first = async |options| run.follow_with(options).try_next().await;
    refused!(first(FollowOptions::default().matching("a..b", 1)).await, Invalid, "empty part");
    let many = (0..17).fold(FollowOptions::default(), |options, n| options.matching("a", n));
    refused!(first(FollowOptions { start: Start::Now, ..many }).await, TooLarge, "conditions");
    refused!(FollowOptions::default().under([""]), Invalid, "empty");
    Ok(())
}

contract!(
    where_drops_only_data_and_any_position_resumes_with_any_filter,
    under_gives_one_branch_with_whole_paths,
    last_starts_at_the_data_that_it_counts_and_goes_on,
    a_jobs_own_records_neither_match_nor_count,
    a_position_moves_on_while_nothing_matches_and_a_reconnect_keeps_the_filter,
    a_bad_filter_is_refused_with_its_cause,
);
