/* Adds two arrays of integers on a device, with polaris/c_api.h, and checks the
 * sums.
 *
 *   cc -std=c99 array_add.c -I PREFIX/include -L PREFIX/lib -lpolaris
 *   polarisctl run -- ./a.out
 */
#include <polaris/c_api.h>
#include <stdio.h>
#include <stdlib.h>

enum { kCount = 4096 };

static void check(polaris_error_t* error) {
  if (error == NULL) return;
  fprintf(stderr, "array_add: %s\n", polaris_error_message(error));
  polaris_error_destroy(error);
  exit(1);
}

static polaris_argument_t buffer_argument(polaris_location_t location) {
  polaris_argument_t argument = {.kind = POLARIS_ARGUMENT_BUFFER};
  argument.value.buffer = location;
  return argument;
}

int main(void) {
  /* Both arrays lie in one buffer, and the sums replace the first. */
  static int input[2 * kCount];
  static int sums[kCount];
  for (int i = 0; i < 2 * kCount; ++i) input[i] = 7 * i - 1000;

  polaris_client_t* client = NULL;
  polaris_device_t* device = NULL;
  polaris_queue_t* queue = NULL;
  polaris_buffer_t* buffer = NULL;
  check(polaris_client_create(NULL, &client));
  check(polaris_client_open_device(client, 0, &device));
  check(polaris_queue_create(device, &queue));
  check(polaris_device_malloc(device, sizeof input, &buffer));
  printf("Running krnl_arrayAdd on %s\n", polaris_device_info(device)->name);

  const polaris_location_t a = polaris_buffer_at(buffer, 0);
  const polaris_location_t b = polaris_buffer_at(buffer, sizeof sums);
  const polaris_argument_t arguments[] = {
      buffer_argument(a),
      buffer_argument(b),
      buffer_argument(a),
      {.kind = POLARIS_ARGUMENT_INT, .value.int_value = kCount}};
  /* All three share one round trip, and the last reports any failure. */
  check(
      polaris_queue_write(queue, a, input, sizeof input, POLARIS_QUEUED, NULL));
  check(polaris_queue_run(queue, "krnl_arrayAdd", arguments, 4, NULL,
                          POLARIS_QUEUED, NULL));
  check(
      polaris_queue_read(queue, sums, a, sizeof sums, POLARIS_BLOCKING, NULL));

  int right = 0;
  for (int i = 0; i < kCount; ++i) {
    right += sums[i] == input[i] + input[kCount + i];
  }
  printf("%s: %d of %d sums are right\n", right == kCount ? "PASS" : "FAIL",
         right, kCount);

  polaris_buffer_destroy(buffer);
  polaris_queue_destroy(queue);
  polaris_device_destroy(device);
  polaris_client_destroy(client);
  return right == kCount ? 0 : 1;
}
