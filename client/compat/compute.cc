// polaris.h: the functions that launch a kernel. kernels/kernels.h has the
// kernels' contracts. All of those are checked here, since the daemon may serve
// the kernels without their size rules.
#include <algorithm>
#include <string>
#include <vector>

#include "client/compat/copy.h"
#include "client/compat/report.h"

namespace {

using polaris::Argument;
using polaris::Location;
using polaris::compat::BytesOf;
using polaris::compat::Guard;
using polaris::compat::Operation;
using polaris::compat::Refuse;
using polaris_internal::Value;

Operation::Bytes Floats(Operation::Bytes count) {
  return count * sizeof(float);
}

Argument Int(int number) { return BytesOf<int32_t>(number); }
Argument Float(float number) { return BytesOf<float>(number); }
Argument Length(size_t number) { return BytesOf<uint64_t>(number); }

void Launch(Operation& operation, const char* kernel,
            const std::vector<Argument>& arguments) {
  operation.Launch(kernel, arguments, /*checked=*/true);
}

Argument Activation(PolarisActivationType type) {
  if (type != POLARIS_NO_ACTIVATION && type != POLARIS_SOFTSIGN &&
      type != POLARIS_TANH && type != POLARIS_SIGMOID && type != POLARIS_RELU) {
    Refuse(static_cast<int>(type), " is not a PolarisActivationType");
  }
  return Int(type);
}

Argument Operator(PolarisElementWiseType type) {
  if (type != POLARIS_ADD && type != POLARIS_MUL && type != POLARIS_MIN &&
      type != POLARIS_MAX) {
    Refuse(static_cast<int>(type), " is not a PolarisElementWiseType");
  }
  return Int(type);
}

void CheckPositive(const char* name, int value) {
  if (value <= 0) Refuse(name, " is ", value, ", but must be positive");
}

void CheckAligned(const char* name, const void* pointer) {
  if (reinterpret_cast<uintptr_t>(pointer) % sizeof(float) != 0) {
    Refuse(name, " is not aligned to 4 bytes");
  }
}

Location FloatOutput(Operation& operation, const char* name,
                     const void* pointer, Operation::Bytes size) {
  CheckAligned(name, pointer);
  return operation.Output(name, pointer, size);
}

Location FloatInput(Operation& operation, const char* name, const void* pointer,
                    Operation::Bytes size) {
  CheckAligned(name, pointer);
  return operation.StableInput(name, pointer, size);
}

// Element-wise kernels work in place, though not on a shifted range.
class Elements {
 public:
  Elements(Operation& operation, size_t length, const char* name, float* output)
      : operation_(operation),
        size_(Floats(length)),
        pointer_(output),
        output_(FloatOutput(operation, name, output, size_)) {}

  Location output() const { return output_; }
  Location Input(const char* name, const float* pointer) {
    return pointer == pointer_ ? output_
                               : FloatInput(operation_, name, pointer, size_);
  }

 private:
  Operation& operation_;
  Operation::Bytes size_;
  const float* pointer_;
  Location output_;
};

Operation::Bytes MatrixBytes(const char* ld_name, int ld, int rows,
                             int columns) {
  if (ld < columns) {
    Refuse(ld_name, " is ", ld, ", but the matrix's rows have ", columns,
           " elements");
  }
  return Floats(polaris::compat::Extent(columns, rows, ld));
}

bool IsTransposed(PolarisTransType trans) {
  if (trans != POLARIS_NO_TRANS && trans != POLARIS_TRANS) {
    Refuse(static_cast<int>(trans), " is not a PolarisTransType");
  }
  return trans == POLARIS_TRANS;
}

void CheckIsFp32(PolarisDataType type) {
  if (type < POLARIS_FP32 || type > POLARIS_INT8) {
    Refuse(static_cast<int>(type), " is not a PolarisDataType");
  }
  if (type != POLARIS_FP32) {
    throw polaris::Error(polaris::ErrorCode::kNotSupported,
                         "only POLARIS_FP32 is supported");
  }
}

PolarisStatus Eltwise(const char* function, PolarisContext* ctxt,
                      PolarisElementWiseType type, size_t length, float alpha0,
                      const float* a, float alpha1, const float* b, float beta,
                      float* c) {
  return Guard(function, [&] {
    Operation operation(ctxt);
    if (length == 0) return;
    Elements elements(operation, length, "c", c);
    Launch(operation, "krnl_eltwise",
           {elements.Input("a", a), elements.Input("b", b), elements.output(),
            Length(length), Operator(type), Float(alpha0), Float(alpha1),
            Float(beta)});
  });
}

// Several xclbins may hold the kernel, and then all must agree.
bool IsReadOnly(const polaris::DeviceInfo& device, const char* kernel,
                size_t index) {
  bool listed = false;
  for (const polaris::KernelInfo& each : device.kernels) {
    if (each.name != kernel) continue;
    if (index >= each.parameters.size() || !each.parameters[index].read_only) {
      return false;
    }
    listed = true;
  }
  return listed;
}

// Whether the kernel's file or rule may have been replaced by one that writes
// what it used to read.
bool MayWriteMore(const Operation& operation, const char* kernel,
                  size_t count) {
  const polaris::DeviceInfo& before = operation.device().info();
  const polaris::DeviceInfo now = operation.device().FetchInfo();
  for (size_t i = 0; i < count; ++i) {
    if (IsReadOnly(before, kernel, i) && !IsReadOnly(now, kernel, i)) {
      return true;
    }
  }
  return false;
}

Argument ToArgument(Operation& operation, const char* kernel, size_t index,
                    const Value& value) {
  const void* address = const_cast<const void*>(value.address);
  switch (value.kind) {
    case Value::kSigned:
      return static_cast<int64_t>(value.integer);
    case Value::kUnsigned:
      return value.integer;
    case Value::kFloat:
      return value.real;
    case Value::kBytes:
      return Argument::Bytes(address, value.integer);
    case Value::kPointer:
      break;
  }
  if (address == nullptr) return nullptr;
  const std::string name = absl::StrCat("argument ", index);
  return IsReadOnly(operation.device().info(), kernel, index)
             ? operation.Input(name.c_str(), address, Operation::kRest)
             : operation.Output(name.c_str(), address, Operation::kRest);
}

}  // namespace

PolarisStatus polaris_gemm(PolarisContext* ctxt, PolarisTransType trans_a,
                           PolarisTransType trans_b, int m, int n, int k,
                           float alpha, const void* a, PolarisDataType type_a,
                           int lda, const void* b, PolarisDataType type_b,
                           int ldb, float beta, void* c, PolarisDataType type_c,
                           int ldc, const void* bias,
                           PolarisActivationType activation) {
  return Guard(__func__, [&] {
    Operation operation(ctxt);
    for (const PolarisDataType type : {type_a, type_b, type_c}) {
      CheckIsFp32(type);
    }
    CheckPositive("m", m);
    CheckPositive("n", n);
    CheckPositive("k", k);
    const bool ta = IsTransposed(trans_a);
    const bool tb = IsTransposed(trans_b);
    const Location output =
        FloatOutput(operation, "c", c, MatrixBytes("ldc", ldc, m, n));
    Launch(operation, "krnl_gemm",
           {FloatInput(operation, "a", a,
                       MatrixBytes("lda", lda, ta ? k : m, ta ? m : k)),
            FloatInput(operation, "b", b,
                       MatrixBytes("ldb", ldb, tb ? n : k, tb ? k : n)),
            output,
            bias ? Argument(FloatInput(operation, "bias", bias, Floats(n)))
                 : Argument(nullptr),
            Int(m), Int(n), Int(k), Int(ta), Int(tb), Int(lda), Int(ldb),
            Int(ldc), Float(alpha), Float(beta), Int(bias != nullptr),
            Activation(activation)});
  });
}

PolarisStatus polaris_activation(PolarisContext* ctxt,
                                 PolarisActivationType type, size_t length,
                                 float alpha, const float* src, float beta,
                                 float* dest) {
  return Guard(__func__, [&] {
    Operation operation(ctxt);
    if (length == 0) return;
    Elements elements(operation, length, "dest", dest);
    Launch(operation, "krnl_activation",
           {elements.Input("src", src), elements.output(), Length(length),
            Activation(type), Float(alpha), Float(beta)});
  });
}

PolarisStatus polaris_deactivation(PolarisContext* ctxt,
                                   PolarisActivationType type, size_t length,
                                   float alpha, const float* src,
                                   const float* src_diff, const float* dest,
                                   float beta, float* dest_diff) {
  return Guard(__func__, [&] {
    Operation operation(ctxt);
    if (length == 0) return;
    Elements elements(operation, length, "dest_diff", dest_diff);
    if (type == POLARIS_SOFTSIGN && dest == nullptr) {
      Refuse("dest is null, but POLARIS_SOFTSIGN needs the forward input");
    }
    Launch(operation, "krnl_deactivation",
           {elements.Input("src", src), elements.Input("src_diff", src_diff),
            dest ? Argument(elements.Input("dest", dest)) : Argument(nullptr),
            elements.output(), Length(length), Activation(type), Float(alpha),
            Float(beta)});
  });
}

PolarisStatus polaris_eltwise(PolarisContext* ctxt, PolarisElementWiseType type,
                              size_t length, float alpha0, const float* a,
                              float alpha1, const float* b, float beta,
                              float* c) {
  return Eltwise(__func__, ctxt, type, length, alpha0, a, alpha1, b, beta, c);
}

PolarisStatus polaris_elementwise(PolarisContext* ctxt,
                                  PolarisElementWiseType type, size_t length,
                                  float alpha0, const float* a, float alpha1,
                                  const float* b, float beta, float* c) {
  return Eltwise(__func__, ctxt, type, length, alpha0, a, alpha1, b, beta, c);
}

PolarisStatus polaris_transpose(PolarisContext* ctxt, int m, int n,
                                const void* src, void* dest) {
  return Guard(__func__, [&] {
    Operation operation(ctxt);
    CheckPositive("m", m);
    CheckPositive("n", n);
    const Operation::Bytes size = Floats(m) * n;
    const Location to = FloatOutput(operation, "dest", dest, size);
    CheckAligned("src", src);
    const Location from = operation.Input("src", src, size);
    if (operation.MeetsOutput(src, size)) Refuse("src and dest overlap");
    Launch(operation, "krnl_transpose", {from, to, Int(m), Int(n)});
  });
}

PolarisStatus polaris_internal::polaris_run_kernel_values(PolarisContext* ctxt,
                                                          const char* name,
                                                          const Value* values,
                                                          size_t count) {
  return Guard("polaris_run_kernel", [&] {
    Operation operation(ctxt);
    if (name == nullptr) Refuse("the kernel's name is null");
    std::vector<Argument> arguments;
    arguments.reserve(count);
    for (size_t i = 0; i < count; ++i) {
      arguments.push_back(ToArgument(operation, name, i, values[i]));
    }
    // Only the kernel's size rule says whether null will do.
    const bool has_null =
        std::any_of(values, values + count, [](const Value& value) {
          return value.kind == Value::kPointer && value.address == nullptr;
        });
    operation.Launch(name, arguments, /*checked=*/!has_null, [&] {
      if (operation.HasMappedInput() && MayWriteMore(operation, name, count)) {
        operation.TreatInputsAsOutputs();
      }
    });
  });
}
