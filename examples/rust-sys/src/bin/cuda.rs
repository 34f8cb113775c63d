fn main() {
    let ptx = cudarc::nvrtc::compile_ptx("extern \"C\" __global__ void nothing() {}").expect("the kernel compiles");
    println!("{}", ptx.to_src());
}
