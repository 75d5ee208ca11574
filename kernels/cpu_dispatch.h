// POLARIS_CPU_DISPATCH compiles a function twice, for plain x86-64 and for AVX
// with FMA, and lets the loader choose. It is empty for synthesis, and under
// ThreadSanitizer, which has not started yet when the loader makes that choice.
#ifndef KERNELS_CPU_DISPATCH_H_
#define KERNELS_CPU_DISPATCH_H_

#if defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define POLARIS_CPU_DISPATCH
#endif
#endif

#ifndef POLARIS_CPU_DISPATCH
#if defined(__x86_64__) && !defined(__SYNTHESIS__) && \
    !defined(__SANITIZE_THREAD__)
#define POLARIS_CPU_DISPATCH __attribute__((target_clones("fma", "default")))
#else
#define POLARIS_CPU_DISPATCH
#endif
#endif

#endif  // KERNELS_CPU_DISPATCH_H_
