// Ends a pass by writing its serial number over the first activation, which nothing needs any longer.

struct Args {
    serial: f32,
}

@compute @workgroup_size(1)
fn main() {
    rows[0] = call.args.serial;
}
