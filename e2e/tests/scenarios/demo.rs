//! `cargo demo`.

#[test]
fn the_demo_shows_why_lull_restarts_or_does_not_and_a_bad_value_with_its_repair() {
    let mut output = Vec::new();
    lull_e2e::demo::run(&mut output, false).unwrap();
    let output = String::from_utf8(output).unwrap();
    println!("{output}");

    let results: Vec<_> = output.lines().map(str::trim).filter(|line| line.starts_with("Rollouts")).collect();
    let expected = [
        "Rollouts: 0. Restarts by lull: 0. Stale pods: 0.",
        "Rollouts: 1. Restarts by lull: 1. Stale pods: 0.",
        "Rollouts: 1. Restarts by lull: 0. Stale pods: 0.",
        "Rollouts: 1. Restarts by lull: 1. Stale pods: 1.",
        "Rollouts: 1. Restarts by lull: 1. Stale pods: 0.",
    ];
    assert_eq!(results, expected);

    let mut rest = output.as_str();
    for step in [
        "revision 1 is pending-install",
        "reads password=one",
        "revision 2 is deployed",
        "lull │ patches deployment/web",
        "reads password=two",
        "revision 3 is pending-upgrade",
        "(helm)",
        "helm │ applies deployment/web",
        "starts app:2, reads password=three",
        "revision 4 is deployed",
        "has crashed, and again starts app:2, reads password=crash",
        "CrashLoopBackOff",
        "(exit status: 4)",
        "revision 5 is pending-upgrade",
        "lull │ patches deployment/web",
        "reads password=four",
        "revision 5 is deployed",
        "is fresh and ready (exit status: 0)",
    ] {
        rest = rest.split_once(step).unwrap_or_else(|| panic!("{step:?} is missing or out of order")).1;
    }
}
