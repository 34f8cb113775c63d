fn main() {
    let (mut major, mut minor) = (0, 0);
    // SAFETY: both pointers are valid.
    unsafe { cubecl_hip_sys::hiprtcVersion(&raw mut major, &raw mut minor) };
    println!("hipRTC {major}.{minor}");
}
