//! What nvcc's start-up code registers, and the modules and libraries that a program loads itself.

use super::{Table, accept};
use crate::call::Call;
use crate::error::*;
use crate::memory::Kind;
use crate::modules::{Entry, Module};

pub const CALLS: Table = &[
    ("~__cudaRegisterFatBinary", |call| {
        let [image] = call.arguments();
        let module = Module {
            image,
            ..Module::default()
        };
        call.process.modules.modules.insert(image, module);
        call.result = Some(image);
        Ok(())
    }),
    ("~__cudaRegisterFatBinaryEnd", accept),
    (
        "~__cudaUnregisterFatBinary cuModuleUnload ~cuLibraryUnload cudaLibraryUnload",
        unload,
    ),
    ("~__cudaRegisterFunction", |call| {
        let [module, function, _, name] = call.arguments();
        add_function(call, module, function, call.guest().name(name)?);
        Ok(())
    }),
    ("~__cudaRegisterVar", |call| {
        let [module, variable, _, name] = call.arguments();
        let name = call.guest().name(name)?;
        call.process
            .modules
            .variables
            .insert(variable, (module, name));
        Ok(())
    }),
    ("~__cudaRegisterManagedVar", |call| {
        let [module, out, _, name, _, bytes] = call.arguments();
        let (name, address) = (
            call.guest().name(name)?,
            super::memory::allocate(call, bytes, Kind::Managed, 0)?,
        );
        call.process
            .modules
            .modules
            .entry(module)
            .or_default()
            .managed
            .insert(name, address);
        call.put(out, address)
    }),
    ("~__cudaInitModule", |call| {
        call.result = Some(1);
        call.loaded(call.arguments::<1>()[0]).map(drop)
    }),
    (
        "~__cudaGetKernel cudaGetKernel cudaGetFuncBySymbol cuKernelGetFunction",
        |call| {
            let [out, function] = call.arguments();
            call.entry(function)?;
            call.put(out, function)
        },
    ),
    ("cudaGetSymbolAddress", |call| {
        let [out, symbol] = call.arguments();
        let range = call.symbol(symbol)?;
        call.put(out, range.start)
    }),
    ("cudaGetSymbolSize", |call| {
        let [out, symbol] = call.arguments();
        let range = call.symbol(symbol)?;
        call.put(out, range.end - range.start)
    }),
    (
        "cuModuleLoadData cuModuleLoadDataEx cuModuleLoadFatBinary ~cuLibraryLoadData cudaLibraryLoadData",
        |call| load(call, call.image_at(call.arguments::<2>()[1])?),
    ),
    (
        "cuModuleLoad ~cuLibraryLoadFromFile cudaLibraryLoadFromFile",
        |call| {
            let path = call.guest().path(call.arguments::<2>()[1])?;
            load(call, std::fs::read(path).map_err(|_| FILE_NOT_FOUND)?)
        },
    ),
    (
        "cuModuleGetFunction ~cuLibraryGetKernel cudaLibraryGetKernel",
        find_function,
    ),
    (
        "cuModuleGetGlobal_v2 cuLibraryGetGlobal cudaLibraryGetGlobal",
        |call| {
            let [address, size, module, name] = call.arguments();
            let name = call.guest().name(name)?;
            let range = call
                .loaded(module)?
                .variables
                .get(&name)
                .cloned()
                .ok_or(NOT_FOUND)?;
            call.offer(address, range.start.to_le_bytes())?;
            call.offer(size, (range.end - range.start).to_le_bytes())
        },
    ),
    ("cuLibraryGetModule", |call| {
        let [out, library] = call.arguments();
        call.loaded(library)?;
        call.put(out, library)
    }),
    ("cuFuncGetModule ~cuKernelGetLibrary", |call| {
        let [out, function] = call.arguments();
        let module = call.entry(function)?.module;
        call.put(out, module)
    }),
    (
        "cuModuleGetFunctionCount ~cuLibraryGetKernelCount cudaLibraryGetKernelCount",
        |call| {
            let [out, module] = call.arguments();
            let count = call.loaded(module)?.kernels().len();
            call.put_int(out, count as u32)
        },
    ),
    ("~cuModuleGetLoadingMode", |call| {
        const LAZY: u32 = 2;
        call.put_int(call.arguments::<1>()[0], LAZY)
    }),
];

fn add_function(call: &mut Call, module: u64, handle: u64, symbol: String) {
    let modules = &mut call.process.modules;
    modules
        .modules
        .entry(module)
        .or_default()
        .functions
        .insert(symbol.clone(), handle);
    // Each file that instantiates a template registers it, under one address.
    modules.functions.entry(handle).or_insert(Entry {
        module,
        symbol,
        ..Entry::default()
    });
}

fn load(call: &mut Call, image: Vec<u8>) -> Result {
    let module = Module {
        loaded: Some(call.load(image, &Default::default())?),
        ..Module::default()
    };
    let handle = call.put_handle(call.arguments::<1>()[0])?;
    call.process.modules.modules.insert(handle, module);
    Ok(())
}

fn unload(call: &mut Call) -> Result {
    let ([handle], origin) = (call.arguments(), call.origin());
    call.flush_printed();
    let modules = &mut call.process.modules;
    let module = modules.modules.remove(&handle).ok_or(INVALID_HANDLE)?;
    for function in module.functions.values() {
        if modules
            .functions
            .get(function)
            .is_some_and(|entry| entry.module == handle)
        {
            modules.functions.remove(function);
        }
    }
    for range in module
        .loaded
        .iter()
        .flat_map(|loaded| loaded.variables.values())
    {
        if call.process.memory.kind_at(range.start) == Some(Kind::Variable) {
            call.process
                .memory_mut()
                .remove(range.start, origin.clone());
        }
    }
    Ok(())
}

fn find_function(call: &mut Call) -> Result {
    let [out, module, name] = call.arguments();
    let (name, loaded) = (call.guest().name(name)?, call.loaded(module)?);
    if let Some(&known) = call.process.modules.modules[&module].functions.get(&name) {
        return call.put(out, known);
    }
    require(loaded.kernels().contains(&name), NOT_FOUND)?;
    let handle = call.put_handle(out)?;
    add_function(call, module, handle, name);
    Ok(())
}
