/* The C99 API of libpolaris: devices, buffers and queues of a polarisd. The C++
 * headers are inline code above it, and say more about each call.
 *
 * ERRORS. A function that can fail returns NULL on success, and otherwise an
 * error that the caller destroys. It then sets its output handle to NULL.
 *
 * HANDLES. Any thread may use any handle, and handles may be destroyed in any
 * order. Each `_destroy` function takes NULL.
 *
 * STRUCTS that begin with `struct_size` can gain fields at their end. In one
 * that you pass, set it to the struct's sizeof, and zero the fields that you do
 * not use. In one that the library gives, it says which fields are there.
 *
 * Sizes, offsets and pitches are in bytes. Strings end with a NUL. Those that
 * the library gives are never NULL, and last as long as what they came from.
 */
#ifndef POLARIS_C_API_H_
#define POLARIS_C_API_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* The library's release, such as "0.1.0". */
const char* polaris_version(void);

/* Errors
 * ------ */

typedef struct polaris_error_t polaris_error_t;

/* Later releases may add codes. */
enum {
  /* The call was refused, and changed nothing. */
  POLARIS_ERROR_INVALID_ARGUMENT = 1,
  /* The device has no such kernel, or a launch's buffer is on another daemon.
   */
  POLARIS_ERROR_NOT_SUPPORTED = 2,
  /* Out of memory, or past a limit. */
  POLARIS_ERROR_RESOURCE_EXHAUSTED = 3,
  /* No daemon answers. */
  POLARIS_ERROR_UNAVAILABLE = 4,
  /* The session and its buffers are gone. */
  POLARIS_ERROR_SESSION_LOST = 5,
  /* Any other failure. */
  POLARIS_ERROR_RUNTIME = 6,
  /* The daemon does not know the caller, or the tenant may not do this. */
  POLARIS_ERROR_PERMISSION_DENIED = 7,
  /* A launch ran past the operator's time limit, or no card came in time. */
  POLARIS_ERROR_DEADLINE_EXCEEDED = 8,
  /* The buffer's contents went with a device that failed. */
  POLARIS_ERROR_DATA_LOST = 9,
  /* No placement of the buffers suits the kernel, something is out of service,
   * or the device is reserved by another or must be reserved. */
  POLARIS_ERROR_FAILED_PRECONDITION = 10
};

/* For NULL, these give 0 and "". */
int polaris_error_code(const polaris_error_t* error);
const char* polaris_error_message(const polaris_error_t* error);
void polaris_error_destroy(polaris_error_t* error);

/* Descriptions
 * ------------ */

typedef struct polaris_bank_info_t {
  size_t struct_size;
  int index;
  const char* tag;
  uint64_t size;
  /* By all sessions together. */
  uint64_t used;
} polaris_bank_info_t;

enum {
  POLARIS_PARAMETER_BUFFER = 0,
  POLARIS_PARAMETER_INT = 1,
  POLARIS_PARAMETER_UINT = 2,
  POLARIS_PARAMETER_FLOAT = 3,
  POLARIS_PARAMETER_RAW = 4
};

typedef struct polaris_parameter_info_t {
  size_t struct_size;
  const char* name;
  /* A POLARIS_PARAMETER_ constant. */
  int kind;
  /* Of a value; 0 for a buffer. */
  uint32_t size;
  /* As in the kernel's source. */
  const char* type;
  /* The size rule says that the kernel never writes this buffer. */
  bool read_only;
} polaris_parameter_info_t;

typedef struct polaris_kernel_info_t {
  size_t struct_size;
  const char* name;
  const char* xclbin;
  const polaris_parameter_info_t* const* parameters;
  size_t parameter_count;
  const char* const* compute_units;
  size_t compute_unit_count;
  bool has_size_rule;
  /* It runs by itself, and cannot be launched. */
  bool free_running;
  /* Its xclbin serves one session at a time. */
  bool stateful;
} polaris_kernel_info_t;

/* The fields mean what those of polaris::DeviceInfo do. */
typedef struct polaris_device_info_t {
  size_t struct_size;
  /* For polaris_client_open_device(). */
  int id;
  int index;
  const char* name;
  const char* platform;
  const char* server;
  const char* server_version;
  const polaris_bank_info_t* const* banks;
  size_t bank_count;
  const polaris_kernel_info_t* const* kernels;
  size_t kernel_count;
  const char* loaded_xclbin;
  uint64_t saved_bytes;
  /* Why the device does not work; empty if it does. */
  const char* problem;
  const char* const* hung_compute_units;
  size_t hung_compute_unit_count;
  int sessions;
  int running_launches;
  int waiting_launches;
  /* NULL unless the device reports them. */
  const double* temperature_celsius;
  const double* power_watts;
  /* Whether its daemon is there, and has a session or would give one. */
  bool available;
  bool own;
  const char* reserved_by;
  uint64_t reserving_session;
  int64_t reserved_milliseconds;
  const char* const* waiting_tenants;
  size_t waiting_tenant_count;
} polaris_device_info_t;

typedef struct polaris_device_list_t {
  size_t struct_size;
  /* In order of ID. */
  const polaris_device_info_t* const* devices;
  size_t device_count;
} polaris_device_list_t;

void polaris_device_list_destroy(polaris_device_list_t* list);

typedef struct polaris_xclbin_info_t {
  size_t struct_size;
  /* For the `xclbin` of polaris_kernel_options_t. */
  const char* name;
  const polaris_kernel_info_t* const* kernels;
  size_t kernel_count;
} polaris_xclbin_info_t;

/* The xclbin stays usable. */
void polaris_xclbin_info_destroy(polaris_xclbin_info_t* info);

/* Clients
 * ------- */

/* The devices of a daemon or a pool, and a session with each daemon in use. A
 * session ends when its client and all its devices, buffers and queues have
 * been destroyed, or when the process exits. */
typedef struct polaris_client_t polaris_client_t;
typedef struct polaris_device_t polaris_device_t;

/* A field that is NULL, empty or 0 is taken from the environment: from
 * POLARIS_SERVER, POLARIS_LEASE, POLARIS_TOKEN_FILE and so on. */
typedef struct polaris_client_options_t {
  size_t struct_size;
  const char* server;
  int64_t lease_milliseconds;
  /* Paths of files. */
  const char* token_file;
  const char* tls_ca;
  const char* tls_cert;
  const char* tls_key;
  /* A polaris_reservation_token(). */
  const char* reservation;
  /* Fields that are not set then have their defaults. */
  bool ignore_environment;
} polaris_client_options_t;

/* `options` may be NULL. Fails within a few seconds if no daemon answers. */
polaris_error_t* polaris_client_create(const polaris_client_options_t* options,
                                       polaris_client_t** client);
void polaris_client_destroy(polaris_client_t* client);

/* Asks the daemons, since devices and kernels can come. */
polaris_error_t* polaris_client_list_devices(const polaris_client_t* client,
                                             polaris_device_list_t** list);
/* As polaris_client_list_devices(), but up to a second old. It does not fix
 * which of several like devices of a pool an ID names; opening the ID does. */
polaris_error_t* polaris_client_peek_devices(const polaris_client_t* client,
                                             polaris_device_list_t** list);
/* Whether the client's servers could lead to more than one daemon. */
bool polaris_client_is_pool(const polaris_client_t* client);
/* As of the last listing, or else of connecting. */
polaris_error_t* polaris_client_device_count(const polaris_client_t* client,
                                             int* count);
/* Opens a session with the device's daemon, if there is none or it is lost. */
polaris_error_t* polaris_client_open_device(const polaris_client_t* client,
                                            int id, polaris_device_t** device);
/* Whether a session is known to be lost, and has not been replaced. */
polaris_error_t* polaris_client_is_lost(const polaris_client_t* client,
                                        bool* lost);

/* Kernels
 * ------- */

typedef struct polaris_numbers_t {
  const uint64_t* values;
  size_t count;
} polaris_numbers_t;

/* The one work-group that a launch of an OpenCL C kernel runs. Each list has a
 * number for each dimension, and the last two may be empty for zeros. */
typedef struct polaris_work_group_t {
  size_t struct_size;
  polaris_numbers_t global_size;
  polaris_numbers_t local_size;
  polaris_numbers_t global_offset;
  polaris_numbers_t group_id;
} polaris_work_group_t;

typedef struct polaris_kernel_options_t {
  size_t struct_size;
  /* NULL or empty for POLARIS_XCLBIN, or else the only one with the kernel. */
  const char* xclbin;
  /* One of these runs it. None means any. */
  const char* const* compute_units;
  size_t compute_unit_count;
  /* NULL for a single work-item. */
  const polaris_work_group_t* work_group;
} polaris_kernel_options_t;

/* A place in a buffer. Set `offset` as you need, and leave the rest alone. A
 * call that uses it after the buffer was destroyed is refused. */
typedef struct polaris_location_t {
  uint64_t daemon;
  uint64_t handle;
  uint64_t offset;
} polaris_location_t;

typedef struct polaris_bytes_t {
  const void* data;
  size_t size;
} polaris_bytes_t;

enum {
  POLARIS_ARGUMENT_NULL = 0,
  POLARIS_ARGUMENT_BUFFER = 1,
  POLARIS_ARGUMENT_INT = 2,
  POLARIS_ARGUMENT_UINT = 3,
  POLARIS_ARGUMENT_FLOAT = 4,
  POLARIS_ARGUMENT_BYTES = 5
};

/* One argument of a launch. The daemon converts a number to the type that the
 * kernel declares, and refuses one that does not fit. */
typedef struct polaris_argument_t {
  /* A POLARIS_ARGUMENT_ constant, which says what `value` holds. */
  int kind;
  union {
    polaris_location_t buffer;
    int64_t int_value;
    uint64_t uint_value;
    double float_value;
    /* For a struct that is passed by value. */
    polaris_bytes_t bytes;
  } value;
} polaris_argument_t;

/* Devices and their memory
 * ------------------------ */

typedef struct polaris_buffer_t polaris_buffer_t;
typedef struct polaris_host_buffer_t polaris_host_buffer_t;
typedef struct polaris_event_t polaris_event_t;

void polaris_device_destroy(polaris_device_t* device);
/* As the client last knew it when the device was opened. NULL for NULL. */
const polaris_device_info_t* polaris_device_info(
    const polaris_device_t* device);

/* Asks the daemon. The list has this one device, as it is now. */
polaris_error_t* polaris_device_fetch_info(const polaris_device_t* device,
                                           polaris_device_list_t** list);

/* Devices that share a session have the same number. No other session of this
 * process ever has it. */
uint64_t polaris_device_session_id(const polaris_device_t* device);
/* Fails if the device's session is known to be lost. Never waits. */
polaris_error_t* polaris_device_check_session(const polaris_device_t* device);
/* Gives the session up, without a word to its daemon. All its calls, present
 * and future, fail with POLARIS_ERROR_SESSION_LOST and this reason. */
polaris_error_t* polaris_device_abandon_session(const polaris_device_t* device,
                                                const char* reason);

/* The memory starts as zeros. The daemon chooses its bank. */
polaris_error_t* polaris_device_malloc(const polaris_device_t* device,
                                       uint64_t size,
                                       polaris_buffer_t** buffer);
polaris_error_t* polaris_device_malloc_in_bank(const polaris_device_t* device,
                                               uint64_t size, int bank,
                                               polaris_buffer_t** buffer);
/* In a bank that the kernel's argument is wired to. `options` may be NULL. */
polaris_error_t* polaris_device_malloc_for(
    const polaris_device_t* device, uint64_t size, const char* kernel,
    int argument, const polaris_kernel_options_t* options,
    polaris_buffer_t** buffer);

uint64_t polaris_buffer_size(const polaris_buffer_t* buffer);
polaris_location_t polaris_buffer_at(const polaris_buffer_t* buffer,
                                     uint64_t offset);
/* Waits for the queued commands that use the buffer, and frees it. */
void polaris_buffer_destroy(polaris_buffer_t* buffer);
/* Returns at once. The buffer is freed when those commands have ended, and
 * after the session's earlier frees of this kind. An allocation that finds
 * memory short waits for them. Unless `event` is NULL, it gets the end of the
 * free. */
void polaris_buffer_destroy_async(polaris_buffer_t* buffer,
                                  polaris_event_t** event);

/* Host memory that copies are fastest with. It starts as zeros, and stays valid
 * whatever becomes of its session. */
polaris_error_t* polaris_device_malloc_host(const polaris_device_t* device,
                                            size_t size,
                                            polaris_host_buffer_t** buffer);
void* polaris_host_buffer_data(const polaris_host_buffer_t* buffer);
size_t polaris_host_buffer_size(const polaris_host_buffer_t* buffer);
void polaris_host_buffer_destroy(polaris_host_buffer_t* buffer);

/* Makes the content of an xclbin file usable for as long as the session. */
polaris_error_t* polaris_device_add_xclbin(const polaris_device_t* device,
                                           const void* data, size_t size,
                                           polaris_xclbin_info_t** info);

enum {
  POLARIS_FAULT_HANG = 0,
  POLARIS_FAULT_RESET = 1,
  POLARIS_FAULT_UNPLUG = 2,
  POLARIS_FAULT_PLUG = 3,
  POLARIS_FAULT_FAIL_LOAD = 4
};

/* Makes an emulated device fail, at once or at the start of launch number
 * `at_launch` from now. Only an administrator may. */
polaris_error_t* polaris_device_inject_fault(const polaris_device_t* device,
                                             int fault, int at_launch);

/* Events
 * ------ */

/* An event is the end of a command. Destroying it does not affect the command.
 * NULL counts as an event that has ended well. */
void polaris_event_destroy(polaris_event_t* event);

/* Returns when the command and all before it in its queue have ended. If it
 * failed or was skipped, this returns the cause, each time. */
polaris_error_t* polaris_event_wait(const polaris_event_t* event);

/* As polaris_event_wait(), but after a failure the queue goes on skipping. */
polaris_error_t* polaris_event_peek(const polaris_event_t* event);
enum {
  POLARIS_EVENT_PENDING = 0,
  POLARIS_EVENT_SUCCEEDED = 1,
  /* It failed, or was skipped. */
  POLARIS_EVENT_FAILED = 2
};
/* What the library knows already. Unlike a wait of no time, this does not send
 * commands that are held for a batch. */
int polaris_event_state(const polaris_event_t* event);
/* Waits for that long at most, or with 0 not at all. Returns whether the
 * command has ended, so that polaris_event_wait() gives its outcome at once. */
bool polaris_event_wait_for(const polaris_event_t* event, uint64_t nanoseconds);

/* Has `callback(data)` called once, when the command has ended in any way, even
 * if it already has or the event is destroyed. One thread of the library runs
 * all callbacks in turn, and they may call the library. None starts once the
 * library has begun to close its sessions at exit. */
polaris_error_t* polaris_event_notify(const polaris_event_t* event,
                                      void (*callback)(void* data), void* data);

/* Where a launch ran, and for how long, by the daemon's clock. */
typedef struct polaris_launch_info_t {
  size_t struct_size;
  const char* compute_unit;
  /* From its turn in its queue to its start. */
  int64_t queue_nanoseconds;
  int64_t device_nanoseconds;
} polaris_launch_info_t;

/* As polaris_event_wait(), and fills in `info`, whose `struct_size` you have
 * set. For a command that is no launch, the answer is empty. */
polaris_error_t* polaris_event_launch_info(const polaris_event_t* event,
                                           polaris_launch_info_t* info);

/* Queues
 * ------ */

/* Runs commands one after another; different queues run side by side. After a
 * command fails, the queue skips all later ones until that failure has been
 * returned, by a blocking call or by polaris_event_wait(). */
typedef struct polaris_queue_t polaris_queue_t;

/* The `mode` of a command. In each, a command's `event` may be NULL if you want
 * none. */
enum {
  /* The call returns when the command has ended. */
  POLARIS_BLOCKING = 0,
  /* The call returns at once, unless too much is queued. Host memory must stay
   * valid, and be left alone, until the command has ended. A launch's arguments
   * and options are copied at once. */
  POLARIS_QUEUED = 1,
  /* As POLARIS_QUEUED, but the source of a write is yours again when the call
   * returns. The library copies it. A write of over 8 MiB, or of over 256 KiB
   * from memory that the daemon shares, blocks instead. */
  POLARIS_DETACHED = 2,
  /* For a caller that must stay responsive, as to Ctrl-C. If the command ends
   * within 10 to 20 ms, this is as POLARIS_BLOCKING, costs no more, and gives a
   * NULL event. Otherwise it is as POLARIS_QUEUED, and you wait for the event.
   */
  POLARIS_BLOCKING_BRIEFLY = 3
};

polaris_error_t* polaris_queue_create(const polaris_device_t* device,
                                      polaris_queue_t** queue);
/* Waits for queued commands, and drops a failure. */
void polaris_queue_destroy(polaris_queue_t* queue);

polaris_error_t* polaris_queue_write(polaris_queue_t* queue,
                                     polaris_location_t to, const void* from,
                                     size_t size, int mode,
                                     polaris_event_t** event);
polaris_error_t* polaris_queue_read(polaris_queue_t* queue, void* to,
                                    polaris_location_t from, size_t size,
                                    int mode, polaris_event_t** event);
/* The ranges may overlap, as with memmove. A copy between two daemons passes
 * through this process, and blocks in every mode. */
polaris_error_t* polaris_queue_copy(polaris_queue_t* queue,
                                    polaris_location_t to,
                                    polaris_location_t from, size_t size,
                                    int mode, polaris_event_t** event);
polaris_error_t* polaris_queue_fill(polaris_queue_t* queue,
                                    polaris_location_t to, uint8_t value,
                                    size_t size, int mode,
                                    polaris_event_t** event);

/* `height` rows of `width` bytes, each a pitch after the one before. */
polaris_error_t* polaris_queue_write_2d(polaris_queue_t* queue,
                                        polaris_location_t to, size_t to_pitch,
                                        const void* from, size_t from_pitch,
                                        size_t width, size_t height, int mode,
                                        polaris_event_t** event);
polaris_error_t* polaris_queue_read_2d(polaris_queue_t* queue, void* to,
                                       size_t to_pitch, polaris_location_t from,
                                       size_t from_pitch, size_t width,
                                       size_t height, int mode,
                                       polaris_event_t** event);
polaris_error_t* polaris_queue_copy_2d(polaris_queue_t* queue,
                                       polaris_location_t to, size_t to_pitch,
                                       polaris_location_t from,
                                       size_t from_pitch, size_t width,
                                       size_t height, int mode,
                                       polaris_event_t** event);

/* As the 2D forms, with a pointer for each row on the host. Those pointers
 * count as host memory. */
polaris_error_t* polaris_queue_write_rows(polaris_queue_t* queue,
                                          polaris_location_t to,
                                          size_t to_pitch,
                                          const void* const* from, size_t width,
                                          size_t height, int mode,
                                          polaris_event_t** event);
polaris_error_t* polaris_queue_read_rows(polaris_queue_t* queue,
                                         void* const* to,
                                         polaris_location_t from,
                                         size_t from_pitch, size_t width,
                                         size_t height, int mode,
                                         polaris_event_t** event);

/* Runs a kernel on the queue's device. `options` may be NULL. */
polaris_error_t* polaris_queue_run(polaris_queue_t* queue, const char* kernel,
                                   const polaris_argument_t* arguments,
                                   size_t argument_count,
                                   const polaris_kernel_options_t* options,
                                   int mode, polaris_event_t** event);

/* A command that does nothing. Its end is that of all before it. */
polaris_error_t* polaris_queue_finish(polaris_queue_t* queue, int mode,
                                      polaris_event_t** event);

/* Later commands of this queue start only after `event`, which may be of any
 * queue. If its command fails, so does the next one here. This does not wait.
 */
polaris_error_t* polaris_queue_wait_for(polaris_queue_t* queue,
                                        const polaris_event_t* event);

/* Destroys the buffers in one round trip. They are gone even if it fails. */
polaris_error_t* polaris_queue_free(polaris_queue_t* queue,
                                    polaris_buffer_t* const* buffers,
                                    size_t count);

/* Reservations
 * ------------
 * A whole card for one user, for a time. See polaris/reservation.h. */

typedef struct polaris_reservation_t polaris_reservation_t;

typedef struct polaris_reserve_options_t {
  size_t struct_size;
  int64_t duration_milliseconds;
  /* How long to wait in line. 0 means for ever. */
  int64_t wait_milliseconds;
  /* NULL, or a part of the name of the card's platform, such as "u280". */
  const char* platform;
  /* Both may be NULL. The first is called several times a second, with the
   * place in line, or 0 while the card is prepared; false gives up. The second
   * is called once before the end, on a thread of the library, and must not
   * destroy the reservation. */
  bool (*on_wait)(void* data, int place);
  void (*on_warning)(void* data, int64_t milliseconds_left);
  void* data;
} polaris_reserve_options_t;

/* Returns once a card of the pool is ready. `client` may be NULL. */
polaris_error_t* polaris_reserve(const polaris_client_options_t* client,
                                 const polaris_reserve_options_t* options,
                                 polaris_reservation_t** reservation);
/* Gives the card back, which ends all sessions on it. */
void polaris_reservation_destroy(polaris_reservation_t* reservation);
/* The secret with which other clients of the tenant get this card alone. */
const char* polaris_reservation_token(const polaris_reservation_t* reservation);
/* Asks the daemon. Fails with POLARIS_ERROR_SESSION_LOST, and the reason, once
 * the reservation is over. */
polaris_error_t* polaris_reservation_time_left(
    const polaris_reservation_t* reservation, int64_t* milliseconds);
/* The card, in a new session. */
polaris_error_t* polaris_reservation_open_device(
    const polaris_reservation_t* reservation, polaris_device_t** device);

/* Registers and addresses
 * -----------------------
 * These need a device that is `own`. `kernel` and `options` name one compute
 * unit, and `offset` counts from its first register. If `kernel` is NULL or
 * empty, `offset` is an address on the card. `options` may be NULL. */

polaris_error_t* polaris_queue_write_register(
    polaris_queue_t* queue, const char* kernel,
    const polaris_kernel_options_t* options, uint64_t offset, uint32_t value,
    int mode, polaris_event_t** event);
polaris_error_t* polaris_queue_read_register(
    polaris_queue_t* queue, const char* kernel,
    const polaris_kernel_options_t* options, uint64_t offset, uint32_t* value);
/* Waits for that long at most, and says whether the unit has interrupted since
 * the last call that said so. */
polaris_error_t* polaris_queue_wait_for_interrupt(
    polaris_queue_t* queue, const char* kernel,
    const polaris_kernel_options_t* options, uint64_t nanoseconds,
    bool* interrupted);

/* An address of the place that kernels can use until its buffer is freed. The
 * buffer first moves to a bank that the kernel's argument is wired to. If
 * `kernel` is NULL or empty, any bank of the loaded xclbin will do. */
polaris_error_t* polaris_device_get_address(
    const polaris_device_t* device, polaris_location_t place,
    const char* kernel, int argument, const polaris_kernel_options_t* options,
    uint64_t* address);
/* On an emulated device, chooses the address of a buffer that has none yet. See
 * FixAddressRequest in accelerator.proto for those that are allowed. */
polaris_error_t* polaris_device_set_address(const polaris_device_t* device,
                                            const polaris_buffer_t* buffer,
                                            uint64_t address);

/* Daemons
 * -------
 * For tools that watch or administer daemons. These calls open no session, so
 * they work on a daemon that is full or draining. The fields mean what those of
 * polaris/admin.h do. */

typedef struct polaris_daemon_info_t {
  size_t struct_size;
  const char* server;
  bool answered;
  const char* refusal;
  const char* advice;
  const char* version;
  const char* instance;
  int sessions;
  const polaris_device_info_t* const* devices;
  size_t device_count;
  const char* why_no_devices;
} polaris_daemon_info_t;

typedef struct polaris_daemon_list_t {
  size_t struct_size;
  const polaris_daemon_info_t* const* daemons;
  size_t daemon_count;
  const char* problem;
} polaris_daemon_list_t;

typedef struct polaris_tenant_info_t {
  size_t struct_size;
  const char* name;
  uint32_t weight;
  uint32_t sessions;
  uint64_t memory_bytes;
  /* UINT64_MAX if it has no quota. */
  uint64_t memory_quota_bytes;
  uint64_t busy_nanoseconds;
} polaris_tenant_info_t;

typedef struct polaris_session_info_t {
  size_t struct_size;
  uint64_t id;
  const char* tenant;
  const char* peer;
  uint64_t age_milliseconds;
  uint64_t buffers;
  uint64_t memory_bytes;
  uint64_t commands;
  uint64_t moved_bytes;
  uint64_t busy_nanoseconds;
} polaris_session_info_t;

typedef struct polaris_usage_t {
  size_t struct_size;
  const polaris_tenant_info_t* const* tenants;
  size_t tenant_count;
  const polaris_session_info_t* const* sessions;
  size_t session_count;
} polaris_usage_t;

/* `options` may be NULL. */
polaris_error_t* polaris_find_daemons(const polaris_client_options_t* options,
                                      polaris_daemon_list_t** list);
void polaris_daemon_list_destroy(polaris_daemon_list_t* list);

/* In these, `daemon` is an entry of a list that still exists. */
polaris_error_t* polaris_daemon_get_usage(const polaris_daemon_info_t* daemon,
                                          polaris_usage_t** usage);
void polaris_usage_destroy(polaris_usage_t* usage);
polaris_error_t* polaris_daemon_end_session(const polaris_daemon_info_t* daemon,
                                            uint64_t session);
polaris_error_t* polaris_daemon_open_device(const polaris_daemon_info_t* daemon,
                                            int index,
                                            polaris_device_t** device);

/* Arrays on device 0
 * ------------------
 * For polaris/arrays.h and polaris/allocators.h, which say more. The pointers
 * work with any context of polaris.h. */

enum {
  /* The program's own memory, which is only ever copied. */
  POLARIS_MEMORY_HEAP = 0,
  POLARIS_MEMORY_DEVICE = 1,
  POLARIS_MEMORY_HOST = 2,
  POLARIS_MEMORY_MAPPED = 3
};

polaris_error_t* polaris_array_create(int memory, size_t count,
                                      size_t element_size, void** array);
/* A failure goes to stderr. */
void polaris_array_destroy(int memory, void* array);
polaris_error_t* polaris_array_copy(int to_memory, void* to, int from_memory,
                                    const void* from, size_t count,
                                    size_t element_size);
/* Between `rows` host rows of `columns` floats and one dense device array. */
polaris_error_t* polaris_array_write_rows(float* to, const float* const* from,
                                          size_t rows, size_t columns);
polaris_error_t* polaris_array_read_rows(float* const* to, const float* from,
                                         size_t rows, size_t columns);

/* A daemon for tests
 * ------------------ */

/* A private polarisd with an emulated device. While it lives, POLARIS_SERVER
 * names it. Starting and destroying one change the environment, so no other
 * thread may be reading that or connecting. */
typedef struct polaris_test_daemon_t polaris_test_daemon_t;

/* `flags` are the daemon's, such as "--emulated_memory=1MiB". */
polaris_error_t* polaris_test_daemon_start(const char* const* flags,
                                           size_t flag_count,
                                           polaris_test_daemon_t** daemon);
/* The same, but it leaves the environment alone. Give a client its address, and
 * `ignore_environment`. */
polaris_error_t* polaris_test_daemon_start_aside(
    const char* const* flags, size_t flag_count,
    polaris_test_daemon_t** daemon);
const char* polaris_test_daemon_address(const polaris_test_daemon_t* daemon);
/* Ends it without a word to its clients, as a crash would. */
void polaris_test_daemon_kill(polaris_test_daemon_t* daemon);
void polaris_test_daemon_destroy(polaris_test_daemon_t* daemon);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif /* POLARIS_C_API_H_ */
