//! Prints the IR of the kernels in a PTX file whose symbols contain a given text.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut args = std::env::args().skip(1);
    let text = std::fs::read_to_string(args.next().ok_or("usage: print FILE.ptx [TEXT]")?)?;
    let wanted = args.next().unwrap_or_default();
    let program = syncwise_ir::Program::new(syncwise_ptx::parse(&text)?);
    for symbol in program
        .kernels()
        .into_iter()
        .filter(|symbol| symbol.contains(&wanted))
    {
        println!("{}", program.build(symbol)?);
    }
    Ok(())
}
