#include "pack/dwarf.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <unistd.h>

#include <map>
#include <optional>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "xclbin/scalar_kind.h"

namespace polaris::pack {
namespace {

using Shape = Function::Parameter::Shape;
// Nothing stands for void.
using Type = std::optional<Dwarf_Die>;

// Pointers and arrays that are nested deeper than this are not spelt out. No
// kernel can take such an argument, but other functions are read too.
constexpr int kDeepestType = 64;

std::string NameOf(Dwarf_Die die) {
  return std::string(absl::NullSafeStringView(dwarf_diename(&die)));
}

int TagOf(Type type) { return type ? dwarf_tag(&*type) : 0; }

Type Follow(Dwarf_Die die, unsigned name = DW_AT_type) {
  Dwarf_Attribute attribute;
  Dwarf_Die target;
  if (dwarf_formref_die(dwarf_attr_integrate(&die, name, &attribute),
                        &target) == nullptr) {
    return std::nullopt;
  }
  return target;
}

bool IsQualifier(int tag) {
  return tag == DW_TAG_const_type || tag == DW_TAG_volatile_type ||
         tag == DW_TAG_restrict_type || tag == DW_TAG_atomic_type;
}

// Without typedefs and qualifiers.
Type Bare(Type type) {
  while (IsQualifier(TagOf(type)) || TagOf(type) == DW_TAG_typedef) {
    type = Follow(*type);
  }
  return type;
}

bool IsReference(int tag) {
  return tag == DW_TAG_reference_type || tag == DW_TAG_rvalue_reference_type;
}

// One of GCC's vector types is a value, though it has the same tag.
bool IsArray(Type type) {
  return TagOf(type) == DW_TAG_array_type &&
         dwarf_hasattr(&*type, DW_AT_GNU_vector) == 0;
}

uint64_t SizeOf(Type type) {
  Dwarf_Word size = 0;
  // libdw follows only so many typedefs.
  type = Bare(type);
  return type && dwarf_aggregate_size(&*type, &size) == 0 ? size : 0;
}

std::vector<Dwarf_Die> ChildrenOf(Dwarf_Die parent) {
  std::vector<Dwarf_Die> children;
  Dwarf_Die child;
  for (int end = dwarf_child(&parent, &child); end == 0;
       end = dwarf_siblingof(&child, &child)) {
    children.push_back(child);
  }
  return children;
}

// Such as "[4][8]".
std::string Bounds(Dwarf_Die array) {
  std::string text;
  for (Dwarf_Die& range : ChildrenOf(array)) {
    Dwarf_Attribute attribute;
    Dwarf_Word last = 0;
    dwarf_formudata(dwarf_attr(&range, DW_AT_upper_bound, &attribute), &last);
    absl::StrAppend(&text, "[", last + 1, "]");
  }
  return text;
}

// The compiler's own name, unless an xclbin's reader would not know it.
std::string NameNumber(Dwarf_Die type) {
  Dwarf_Attribute attribute;
  Dwarf_Word encoding = 0;
  dwarf_formudata(dwarf_attr(&type, DW_AT_encoding, &attribute), &encoding);
  const bool is_signed =
      encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
  const bool is_unsigned = encoding == DW_ATE_unsigned ||
                           encoding == DW_ATE_unsigned_char ||
                           encoding == DW_ATE_UTF;
  using enum xclbin::Parameter::Kind;
  const uint64_t size = SizeOf(type);
  if ((is_signed || is_unsigned) &&
      xclbin::ScalarKind(NameOf(type), size) != (is_signed ? kInt : kUint)) {
    return absl::StrCat(is_signed ? "int" : "uint", 8 * size, "_t");
  }
  return NameOf(type);
}

std::string NameInC(Type type) {
  while (IsQualifier(TagOf(type))) type = Follow(*type);
  const int tag = TagOf(type);
  return absl::StrCat(tag == DW_TAG_structure_type     ? "struct "
                      : tag == DW_TAG_union_type       ? "union "
                      : tag == DW_TAG_enumeration_type ? "enum "
                                                       : "",
                      type ? NameOf(*type) : "void");
}

class FunctionReader {
 public:
  std::vector<Function> Read(Dwarf* dwarf) {
    Dwarf_Die unit;
    for (Dwarf_CU* next = nullptr;
         dwarf_get_units(dwarf, next, &next, nullptr, nullptr, &unit,
                         nullptr) == 0;) {
      Visit(unit, "");
    }
    std::vector<Function> functions;
    for (Dwarf_Die definition : definitions_) {
      Dwarf_Die declaration =
          Follow(definition, DW_AT_specification).value_or(definition);
      // A member is declared in its class, which was not visited.
      if (scopes_.contains(dwarf_dieoffset(&declaration))) {
        functions.push_back(ReadFunction(definition, FullName(declaration)));
      }
    }
    return functions;
  }

 private:
  void Visit(Dwarf_Die parent, const std::string& scope) {
    for (Dwarf_Die child : ChildrenOf(parent)) {
      scopes_[dwarf_dieoffset(&child)] = scope;
      if (TagOf(child) == DW_TAG_namespace) {
        const std::string name = NameOf(child);
        Visit(child, name.empty() ? scope : absl::StrCat(scope, name, "::"));
      } else if (TagOf(child) == DW_TAG_subprogram &&
                 (dwarf_hasattr(&child, DW_AT_low_pc) != 0 ||
                  dwarf_hasattr(&child, DW_AT_ranges) != 0)) {
        definitions_.push_back(child);
      }
    }
  }

  std::string FullName(Dwarf_Die die) const {
    const auto scope = scopes_.find(dwarf_dieoffset(&die));
    return (scope == scopes_.end() ? "" : scope->second) + NameOf(die);
  }

  std::string Spell(Type type, int depth = 0) const {
    if (depth == kDeepestType) return "...";
    bool constant = false;
    Type alias;
    for (; IsQualifier(TagOf(type)) || TagOf(type) == DW_TAG_typedef;
         type = Follow(*type)) {
      constant |= TagOf(type) == DW_TAG_const_type;
      if (TagOf(type) == DW_TAG_typedef) alias = type;
    }
    const int tag = TagOf(type);
    const bool shows_const = constant && tag != DW_TAG_pointer_type &&
                             !IsReference(tag) && !IsArray(type);
    return (shows_const ? "const " : "") + SpellBare(type, alias, depth);
  }

  // `alias` is the innermost typedef that names it, if any.
  std::string SpellBare(Type type, Type alias, int depth) const {
    if (!type) return "void";
    const auto inner = [&] { return Spell(Follow(*type), depth + 1); };
    switch (TagOf(type)) {
      case DW_TAG_base_type:
        return NameNumber(*type);
      case DW_TAG_pointer_type:
        return inner() + "*";
      case DW_TAG_reference_type:
      case DW_TAG_rvalue_reference_type:
        return inner() + "&";
      case DW_TAG_array_type:
        return inner() + "[]";
      case DW_TAG_class_type:
      case DW_TAG_structure_type:
      case DW_TAG_union_type:
        if (!NameOf(*type).empty()) return FullName(*type);
        // A struct may have no name but its typedef's.
        return alias ? "struct " + FullName(*alias) : "struct";
      default:
        return inner();
    }
  }

  std::string NameInCpp(Type type, int depth = 0) const {
    // A class's own typedef cannot be named from outside, but its meaning can.
    while (TagOf(type) == DW_TAG_typedef &&
           !scopes_.contains(dwarf_dieoffset(&*type))) {
      type = Follow(*type);
    }
    if (!type || depth == kDeepestType) return "void";
    const int tag = TagOf(type);
    if (tag == DW_TAG_base_type) return NameOf(*type);
    if (!NameOf(*type).empty()) return "::" + FullName(*type);
    std::string inner = NameInCpp(Follow(*type), depth + 1);
    const std::string wrapped = absl::StrCat("__typeof__(", inner, ")");
    if (tag == DW_TAG_const_type) return wrapped + " const";
    if (tag == DW_TAG_volatile_type) return wrapped + " volatile";
    if (tag == DW_TAG_pointer_type) return wrapped + "*";
    if (tag == DW_TAG_reference_type) return wrapped + "&";
    if (tag == DW_TAG_rvalue_reference_type) return wrapped + "&&";
    if (tag == DW_TAG_array_type) return wrapped + Bounds(*type);
    return inner;
  }

  bool IsHls(Type type, absl::string_view name) const {
    return type &&
           absl::StartsWith(FullName(*type), absl::StrCat("hls::", name));
  }

  // The type of the words, if this is an hls::stream or a class around one.
  Type WordOf(Type type, int depth = 0) const {
    const int tag = TagOf(type);
    if ((tag != DW_TAG_class_type && tag != DW_TAG_structure_type) ||
        depth == kDeepestType || SizeOf(type) != sizeof(void*)) {
      return std::nullopt;
    }
    for (const Dwarf_Die& child : ChildrenOf(*type)) {
      const int part = TagOf(child);
      if (IsHls(type, "stream<")) {
        if (part == DW_TAG_template_type_parameter) return Follow(child);
      } else if (part == DW_TAG_member || part == DW_TAG_inheritance) {
        if (Type word = WordOf(Bare(Follow(child)), depth + 1)) return word;
      }
    }
    return std::nullopt;
  }

  Shape ShapeOf(Type type) const {
    const bool reference = IsReference(TagOf(type));
    const bool pointer = TagOf(type) == DW_TAG_pointer_type;
    Type element = reference || pointer ? Bare(Follow(*type)) : type;
    const bool array = IsArray(element);
    while (IsArray(element)) element = Bare(Follow(*element));
    if (IsHls(element, "stream_of_blocks<") || IsHls(element, "directio<")) {
      return Shape::kOtherChannel;
    }
    if (IsHls(element, "stream<") || WordOf(element)) {
      return reference && !array && WordOf(element) ? Shape::kStream
                                                    : Shape::kOtherChannel;
    }
    const int tag = TagOf(element);
    if (tag == DW_TAG_pointer_type || tag == DW_TAG_subroutine_type ||
        tag == DW_TAG_ptr_to_member_type) {
      return Shape::kIndirect;
    }
    if (IsHls(element, "burst_maxi<")) {
      return pointer || reference ? Shape::kIndirect : Shape::kMemory;
    }
    if (pointer || array) return Shape::kMemory;
    return reference ? Shape::kReference : Shape::kValue;
  }

  Function ReadFunction(Dwarf_Die die, const std::string& full_name) const {
    Function function;
    function.name = NameOf(die);
    function.full_name = "::" + full_name;
    function.file =
        std::string(absl::NullSafeStringView(dwarf_decl_file(&die)));
    dwarf_decl_line(&die, &function.line);
    function.c_linkage = dwarf_hasattr_integrate(&die, DW_AT_external) != 0 &&
                         dwarf_hasattr_integrate(&die, DW_AT_linkage_name) == 0;
    function.returns_value = Bare(Follow(die)).has_value();
    for (const Dwarf_Die& child : ChildrenOf(die)) {
      function.variadic |= TagOf(child) == DW_TAG_unspecified_parameters;
      if (TagOf(child) != DW_TAG_formal_parameter) continue;
      const Type type = Bare(Follow(child));
      const Shape shape = ShapeOf(type);
      Type value = IsReference(TagOf(type)) ? Bare(Follow(*type)) : type;
      function.parameters.push_back(
          {NameOf(child), shape, Spell(Follow(child)), NameInC(Follow(child)),
           NameInCpp(Follow(child)),
           SizeOf(shape == Shape::kStream ? WordOf(value) : value),
           value && dwarf_hasattr(&*value, DW_AT_declaration) != 0});
    }
    return function;
  }

  // For each entry that is not inside a class or function, such as "hls::".
  std::map<Dwarf_Off, std::string> scopes_;
  std::vector<Dwarf_Die> definitions_;
};

}  // namespace

absl::StatusOr<std::vector<Function>> ReadFunctions(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return absl::ErrnoToStatus(errno, "cannot open " + path);
  Dwarf* const dwarf = dwarf_begin(file, DWARF_C_READ);
  const absl::Cleanup cleanup = [&] {
    dwarf_end(dwarf);
    close(file);
  };
  // A source that defines nothing has no debug information.
  if (dwarf == nullptr) return std::vector<Function>();
  return FunctionReader().Read(dwarf);
}

}  // namespace polaris::pack
