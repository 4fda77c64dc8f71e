//! A running xprof's BPF maps and programs, for cases that must know or change how far it has got.

use aya::maps::{HashMap, Map, MapData, MapInfo};
use aya::programs::{ProgramInfo, loaded_programs};
use xprof_tests::{Process, await_that, field};

pub fn programs(xprof: &Process) -> Vec<ProgramInfo> {
    let ids = Vec::from_iter(xprof.descriptors().iter().filter_map(|it| field(it, "prog_id:")));
    loaded_programs().flatten().filter(|it| ids.contains(&it.id().into())).collect()
}

fn map(xprof: &Process, name: &str) -> Map {
    let id = xprof
        .descriptors()
        .iter()
        .filter_map(|info| Some(field(info, "map_id:")? as u32))
        .find(|&id| MapInfo::from_id(id).unwrap().name() == name.as_bytes())
        .unwrap();
    Map::HashMap(MapData::from_id(id).unwrap())
}

/// The map `name`, whose keys are addresses and whose values have `WORDS` words.
pub fn open<const WORDS: usize>(
    xprof: &Process,
    name: &str,
) -> HashMap<MapData, u64, [u64; WORDS]> {
    map(xprof, name).try_into().unwrap()
}

/// Returns once xprof has told its probes who so many threads wait for, or block.
pub fn await_notes(xprof: &Process, threads: usize) {
    let notes: HashMap<_, u32, [u64; 6]> = map(xprof, "thread_notes").try_into().unwrap();
    await_that("the probes know the holders", || notes.keys().count() >= threads);
}

/// Returns once xprof has told its probes of a PostgreSQL server.
pub fn await_server(xprof: &Process) {
    let servers = open::<5>(xprof, "servers");
    await_that("the probes know a server", || servers.keys().next().is_some());
}
