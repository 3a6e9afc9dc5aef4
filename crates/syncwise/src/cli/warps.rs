//! `syncwise warps`.

use super::output::{CLEAN, Format, print, print_json};
use crate::shape::extents;
use crate::{Error, Result, view};

#[derive(clap::Args)]
pub struct Warps {
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = extents)]
    block: [u32; 3],
    #[arg(long, default_value = "text")]
    format: Format,
}

pub fn execute(command: Warps) -> Result<u8> {
    syncwise_sim::check_block(None, command.block).map_err(Error)?;
    let warps = view::warps::Warps::of(command.block);
    match command.format {
        Format::Text => print(&warps.map())?,
        Format::Json => print_json(&warps)?,
    }
    Ok(CLEAN)
}
