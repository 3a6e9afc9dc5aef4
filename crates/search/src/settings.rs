//! Which of the host's launches to search, and with which of the known blocks.

use crate::Request;
use std::ops::RangeInclusive;
use syncwise_host::{Launch, Part};

/// How many launches with one block, and different arguments or grids, are searched.
const MAX_PER_BLOCK: usize = 4;

#[derive(Clone, Copy)]
pub(crate) struct Setting<'a> {
    pub host: Option<&'a Launch>,
    /// `None` if it must be guessed.
    pub block: Option<[u32; 3]>,
    /// An earlier setting has the same block.
    pub is_repeat: bool,
    /// There is a launch, but no usable block got past its checks, so it is left aside.
    pub is_unsolved: bool,
    /// See [`is_narrow`].
    pub is_narrow: bool,
}

/// What a launch makes of a few wishes. Sites that agree on this are searched once.
fn behaviour(launch: &Launch, parameters: usize) -> Vec<i64> {
    let shapes = (0..3).flat_map(|axis| [Part::Block(axis), Part::Grid(axis), Part::Cluster(axis)]);
    let parts: Vec<Part> = (0..parameters)
        .map(Part::Argument)
        .chain(shapes)
        .chain([Part::SharedBytes])
        .collect();
    let answer = |first: i64| {
        let wishes: Vec<_> = parts.iter().copied().zip((first..).step_by(2)).collect();
        launch.nearest(&wishes)
    };
    [answer(3), answer(1001)].concat()
}

const USUAL_WIDTHS: RangeInclusive<i128> = 32..=1024;

/// Whether the host only launches blocks that are narrower than a warp, as in `if (n <= 16) small<<<1, n>>>()`.
fn is_narrow(launch: &Launch) -> bool {
    let width = Part::Block(0);
    let is_capped = launch.bounds(width).is_some_and(|bounds| bounds.high < 32);
    is_capped && launch.constant(width).is_none() || launch.rules_out(width, USUAL_WIDTHS)
}

/// Whether a block's width is an unknown that cannot be brought to a usual one.
fn is_width_stuck(launch: &Launch) -> bool {
    let width = Part::Block(0);
    let is_granted = |&wish: &i64| {
        let nearest = launch.nearest(&[(width, wish)])[0];
        USUAL_WIDTHS.contains(&nearest.into())
    };
    launch.is_passed_on(width) && ![32, 128].iter().any(is_granted)
}

pub(crate) fn settings<'a>(request: &Request<'a>) -> Vec<Setting<'a>> {
    let is_possible = |block| syncwise_sim::check_block(Some(request.kernel), block).is_ok();
    let mut pairs: Vec<(Option<&Launch>, Option<[u32; 3]>)> = Vec::new();
    for &block in request.blocks {
        let launches: Vec<_> = request
            .launches
            .iter()
            .filter(|launch| launch.may_have_block(block))
            .collect();
        pairs.extend(launches.is_empty().then_some((None, Some(block))));
        pairs.extend(
            launches
                .into_iter()
                .map(|launch| (Some(launch), Some(block))),
        );
    }
    if request.blocks.is_empty() {
        let launches = request
            .launches
            .iter()
            .filter(|launch| launch.block().is_none_or(is_possible));
        pairs.extend(launches.map(|launch| (Some(launch), launch.block())));
    }
    if pairs.is_empty() {
        pairs.push((None, None));
    }

    let (mut settings, mut seen) = (Vec::<Setting>::new(), Vec::new());
    for &(host, block) in &pairs {
        let earlier = settings
            .iter()
            .filter(|setting| setting.block == block)
            .count();
        if earlier == MAX_PER_BLOCK {
            continue;
        }
        let compared = host.filter(|_| pairs.len() > 1);
        let described = (
            block,
            compared.map(|launch| behaviour(launch, request.kernel.params.len())),
        );
        if !seen.contains(&described) {
            seen.push(described);
            let is_narrow = host.is_some_and(is_narrow);
            let is_unsolved = block.is_none() && !is_narrow && host.is_some_and(is_width_stuck);
            settings.push(Setting {
                host: host.filter(|_| !is_unsolved),
                is_unsolved,
                is_narrow,
                block,
                is_repeat: earlier > 0,
            });
        }
    }
    settings
}
