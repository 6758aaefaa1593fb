//! Code as the C APIs hold it. A registered fatbin, a `CUlibrary` and a `CUmodule` are all a [`Library`], which is
//! loaded into a context when that first needs it. A host stub, a `CUkernel` and a `CUfunction` are all a [`Function`].

use std::ffi::{CStr, CString};
use std::sync::{Arc, LazyLock};

use device::{Device, Error, Image, Kernel, Module, Result, Status};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::abi::{In, Out};
use crate::api::Prepared;
use crate::call::{Call, Context};
use crate::handles::{Handle, Table, new_handle};

pub static LIBRARIES: Table<Arc<Library>> = Table::new(Status::InvalidHandle);
/// The keys of registered kernels are the addresses of their host stubs.
pub static FUNCTIONS: Table<Arc<Function>> = Table::new(Status::InvalidDeviceFunction);

type ReadImage = Box<dyn FnOnce() -> Result<Image> + Send>;

pub struct Library {
    pub handle: Handle,
    image: LazyLock<Result<Image>, ReadImage>,
    /// The id of the only context that a `CUmodule` works in.
    home: Option<u64>,
    /// By context id.
    modules: Mutex<FxHashMap<u64, Module>>,
    functions: Mutex<FxHashMap<CString, Handle>>,
    /// The first module, if it has managed variables: there is one of each in the process, which outlives a reset.
    managed: Mutex<Option<Module>>,
}

pub struct Function {
    pub library: Arc<Library>,
    pub name: CString,
    pub prepared: Mutex<Prepared>,
}

impl Library {
    /// Registers a library whose code is read when it is first needed.
    pub fn create(home: Option<u64>, read: impl FnOnce() -> Result<Image> + Send + 'static) -> Arc<Library> {
        let library = Arc::new(Library {
            handle: new_handle(),
            image: LazyLock::new(Box::new(read)),
            home,
            modules: Mutex::default(),
            functions: Mutex::default(),
            managed: Mutex::default(),
        });
        LIBRARIES.insert(library.handle, library.clone());
        library
    }

    pub fn unload(handle: Handle) -> Result<()> {
        LIBRARIES.remove(handle)?;
        FUNCTIONS.retain(|function| function.library.handle != handle);
        Ok(())
    }

    /// Drops all that was loaded into a context that is being destroyed.
    pub fn leave(context: &Context) {
        let elsewhere = |library: &Library| library.home != Some(context.id());
        FUNCTIONS.retain(|function| elsewhere(&function.library));
        LIBRARIES.retain(|library| elsewhere(library));
        LIBRARIES.values().iter().for_each(|library| drop(library.modules.lock().remove(&context.id())));
    }

    /// The library's code and variables in a context.
    pub fn module(&self, context: &device::Context) -> Result<Module> {
        let at_home = self.home.is_none_or(|home| home == context.id());
        Status::InvalidHandle.unless(at_home, "the module belongs to another context")?;
        let mut modules = self.modules.lock();
        if let Some(module) = modules.get(&context.id()).cloned() {
            return Ok(module);
        }
        let module = self.load(context.device())?;
        modules.insert(context.id(), module.clone());
        Ok(module)
    }

    /// The module in the current context. A `CUlibrary` can be examined without one.
    pub fn any_module(&self, call: Call) -> Result<Module> {
        match call.context() {
            Err(error) if error.status == Status::InvalidContext && self.home.is_none() => self.load(call.device()?),
            context => self.module(&**context?),
        }
    }

    fn load(&self, device: &Device) -> Result<Module> {
        let mut managed = self.managed.lock();
        if let Some(first) = &*managed {
            return device.load_again(first);
        }
        let module = device.load(self.image.as_ref().map_err(Error::clone)?.clone())?;
        *managed = module.has_managed_variables().then(|| module.clone());
        Ok(module)
    }

    /// The handle of a kernel, the same at every request.
    pub fn function(self: &Arc<Self>, name: &CStr) -> Handle {
        let create = || FUNCTIONS.add(Function::new(self.clone(), name));
        *self.functions.lock().entry(name.into()).or_insert_with(create)
    }
}

impl Function {
    pub fn new(library: Arc<Library>, name: &CStr) -> Arc<Function> {
        Arc::new(Function { library, name: name.into(), prepared: Mutex::default() })
    }

    /// Whether it stands for this kernel in some context.
    pub fn is(&self, kernel: &Kernel) -> bool {
        let holds = |module: &Module| module == kernel.module();
        self.name.to_bytes() == kernel.function().name.as_bytes() && self.library.modules.lock().values().any(holds)
    }

    pub fn kernel(&self, context: &device::Context) -> Result<Kernel> {
        self.kernel_in(&self.library.module(context)?)
    }

    pub fn kernel_in(&self, module: &Module) -> Result<Kernel> {
        let kernel = module.kernel(&self.name.to_string_lossy());
        kernel.map_err(|error| Status::InvalidDeviceFunction.because(error.message))
    }
}

/// The kernel that a handle stands for in the calling thread's context.
pub fn kernel(call: Call, function: Handle) -> Result<Kernel> {
    let context = call.context()?;
    FUNCTIONS.get(function)?.kernel(&context)
}

/// What nvcc puts around a fatbin.
#[derive(Clone, Copy)]
#[repr(C)]
struct Wrapper {
    magic: u32,
    version: u32,
    fatbin: In<u8>,
    /// In version 2, the fatbins that it was linked from, up to a null.
    parts: In<In<u8>>,
}

pub fn linked_parts<'a>(wrapper: In<u8>) -> Result<Vec<&'a [u8]>> {
    let Wrapper { version, parts, .. } = wrapper.cast().get()?;
    let parts = (0..).map_while(|index| (version == 2).then(|| parts.at(index).get().ok()).flatten());
    parts.take_while(|part| !part.is_null()).map(image_bytes).collect()
}

/// The bytes of a cubin, a fatbin or PTX text, of which C gives only the address.
pub fn image_bytes<'a>(image: In<u8>) -> Result<&'a [u8]> {
    const WRAPPER_MAGIC: u32 = 0x4662_43b1;
    // No magic number has a zero in it, and text may end at any byte.
    let start: Vec<u8> = (0..4).map_while(|index| image.at(index).get().ok().filter(|&byte| byte != 0)).collect();
    if start == WRAPPER_MAGIC.to_le_bytes() {
        return image_bytes(image.cast::<Wrapper>().get()?.fatbin);
    }
    if object::Format::of(&start) == object::Format::Text {
        return Ok(image.cast().c_str()?.to_bytes());
    }
    image.slice(object::image_size(|length| image.slice(length).unwrap_or_default())?)
}

/// Answers a request for a variable's address and size, either of which may be declined.
pub fn describe_variable(variable: device::Variable, address: Out<u64>, size: Out<u64>) -> Result<()> {
    address.offer(variable.address);
    size.offer(variable.size);
    Status::InvalidValue.unless(!address.is_null() || !size.is_null(), "neither address nor size was asked for")
}
