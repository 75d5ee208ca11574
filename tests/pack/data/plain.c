struct pair {
  short low, high;
};

void in_c(int* restrict out, struct pair class) {
  *out = class.high - class.low;
}
