//! Two replicas of lull, each behind a fault proxy, and what is done to them.

use std::{
    collections::BTreeMap,
    thread::sleep,
    time::{Duration, Instant},
};

use fastrand::Rng;

use crate::{
    Api, LEASE, Lull, Scenario,
    fault_proxy::{Fault, FaultProxy, Link},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mishap {
    Kill,
    Terminate,
    Freeze,
    /// The leader is frozen until its Lease has run out.
    Failover,
    Outage,
    Silence,
    ServerErrors,
    Throttling,
    ExpiredWatches,
    LostAnswers,
    SlowRequests,
}

const MISHAPS: [Mishap; 12] = {
    use Mishap::*;
    [
        Kill,
        Terminate,
        Freeze,
        Failover,
        Failover,
        Outage,
        Silence,
        ServerErrors,
        Throttling,
        ExpiredWatches,
        LostAnswers,
        SlowRequests,
    ]
};

/// The longest fault. It outlasts the Lease.
const LONGEST: Duration = Duration::from_secs(18);

/// The first replica is never restarted, so that its memory shows the whole run.
pub struct Replicas {
    lulls: [Lull; 2],
    proxies: [FaultProxy; 2],
    api: Api,
}

impl Replicas {
    pub fn start(t: &Scenario) -> Self {
        let proxies = [(); 2].map(|()| FaultProxy::start(&t.cluster));
        let lull = t.lull().set("reloader.enableHA=true").flag("--loop-limit=0");
        let survivor = lull.server(&proxies[0].url).start();
        let mut other = survivor.replica_through(&proxies[1].url);
        other.start();
        Self { lulls: [survivor, other], proxies, api: t.in_namespace(&t.state_namespace) }
    }

    pub fn survivor(&self) -> &Lull {
        &self.lulls[0]
    }

    /// Goes through every mishap in a random order, again and again. Returns how often each happened.
    pub fn torment(&mut self, mut rng: Rng, end: Instant) -> BTreeMap<Mishap, usize> {
        let left = || end.saturating_duration_since(Instant::now());
        let longest = LONGEST.min(left() / MISHAPS.len() as u32);
        let (mut counts, mut deck) = (BTreeMap::new(), Vec::new());
        while !left().is_zero() {
            let Some(mishap) = deck.pop() else {
                deck = MISHAPS.to_vec();
                rng.shuffle(&mut deck);
                continue;
            };
            *counts.entry(mishap).or_default() += 1;
            let (length, calm) = (longest.mul_f64(rng.f64()), longest.mul_f64(rng.f64() * 0.8));
            let length = if mishap == Mishap::Failover { LONGEST } else { length };
            self.inflict(mishap, length.min(left()), &mut rng);
            sleep(calm.min(left()));
        }
        counts
    }

    fn inflict(&mut self, mishap: Mishap, length: Duration, rng: &mut Rng) {
        let lease = self.api.get(&self.api.object(LEASE, &self.survivor().install.name));
        let leader = usize::from(lease["spec"]["holderIdentity"] == self.lulls[1].pod_name);
        let mut share = |percent: u8, fault: fn(&mut Rng) -> Fault, of: fn(&str, bool) -> bool| {
            for proxy in &self.proxies {
                let mut rng = rng.fork();
                proxy.inject(move |call| {
                    (of(&call.method, call.is_watch) && rng.u8(..100) < percent).then(|| fault(&mut rng))
                });
                proxy.end_watches();
            }
        };
        match mishap {
            Mishap::Kill => self.lulls[1].kill(),
            Mishap::Terminate => drop(self.lulls[1].stop()),
            Mishap::Freeze | Mishap::Failover => self.lulls[leader].signal("STOP"),
            Mishap::Outage => self.proxies.iter().for_each(|proxy| proxy.set_link(Link::Down)),
            Mishap::Silence => self.proxies[leader].set_link(Link::Silent),
            Mishap::ServerErrors => {
                share(40, |rng| Fault::Status([500, 502, 503, 504][rng.usize(..4)]), |_, _| true)
            }
            Mishap::Throttling => share(40, |rng| Fault::Throttle(rng.u64(1..=3)), |_, _| true),
            Mishap::ExpiredWatches => share(70, |_| Fault::Expire, |_, is_watch| is_watch),
            Mishap::LostAnswers => share(60, |_| Fault::LoseAnswer, |method, _| method != "GET"),
            Mishap::SlowRequests => {
                share(80, |rng| Fault::Delay(Duration::from_millis(rng.u64(..1500))), |_, _| true)
            }
        }
        sleep(length);
        self.proxies.iter().for_each(FaultProxy::heal);
        match mishap {
            Mishap::Kill | Mishap::Terminate => self.lulls[1].spawn(),
            Mishap::Freeze | Mishap::Failover => self.lulls[leader].signal("CONT"),
            _ => {}
        }
    }

    pub fn print_logs(&self) {
        self.lulls.iter().for_each(|lull| eprintln!("--- the log of {}\n{}", lull.pod_name, lull.log()));
    }
}
