typedef struct {
  int value;
  float half_of_it;
} Item;

pipe Item items __attribute__((xcl_reqd_pipe_depth(16)));

kernel void produce(global const int* in, int n) {
  for (int i = 0; i < n; ++i) {
    const Item item = {in[i], in[i] / 2.0f};
    write_pipe_block(items, &item);
  }
}

kernel void consume(global int* out, int n) {
  for (int i = 0; i < n; ++i) {
    Item item;
    if (i % 2 == 0) {
      read_pipe_block(items, &item);
    } else {
      while (read_pipe(items, &item) != 0) {
      }
    }
    out[i] = item.value + 2 * item.half_of_it;
  }
}
