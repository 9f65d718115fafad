//! The packed map in which the ledger's sources are kept gives back all that it is given.

use std::collections::BTreeMap;

use lull::model::PackedMap;
use proptest::prelude::*;

use crate::generate::updates;

proptest! {
    #![proptest_config(crate::seeded(128))]

    #[test]
    fn a_record_is_the_same_after_packing(updates in updates()) {
        let records: BTreeMap<_, _> = updates.sources.into_iter().filter_map(|(id, it)| Some((id, it?))).collect();
        let mut packed: PackedMap<_, _> = records.clone().into_iter().collect();
        packed.rest();
        prop_assert_eq!(BTreeMap::from_iter(packed.into_entries()), records);
    }
}

#[test]
fn it_behaves_as_a_plain_map_whenever_it_rests() {
    for seed in 0..12 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut packed, mut plain) = (PackedMap::<u16, Box<str>>::default(), BTreeMap::new());
        for _ in 0..2500 {
            let key = random.u16(..[20, 400, 5000][seed as usize % 3]);
            let value: Box<str> =
                "x".repeat(if random.u8(..) == 0 { 40_000 } else { random.usize(..9) }).into();
            match random.u8(..40) {
                0..20 => assert_eq!(packed.insert(key, value.clone()), plain.insert(key, value)),
                20..28 => assert_eq!(packed.remove(&key), plain.remove(&key)),
                28..33 => packed
                    .get_mut(&key)
                    .into_iter()
                    .chain(plain.get_mut(&key))
                    .for_each(|it| it.clone_from(&value)),
                33..37 => assert!(packed.starting_at(key).take(70).eq(plain.range(key..).take(70))),
                37 => {
                    let mut found = Vec::new();
                    packed.scan(Some(&key), None, |own| *own < key + 200, |key, _| found.push(*key));
                    assert!(found.iter().eq(plain.range(key..key + 200).map(|(key, _)| key)));
                }
                _ if seed < 9 => packed.rest(),
                _ => packed.relieve(),
            }
            assert_eq!(packed.len(), plain.len());
        }
        assert!(packed.iter().eq(&plain), "seed {seed}");
    }
}
