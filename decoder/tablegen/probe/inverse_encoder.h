// LLVM has no disassembler for gfx6 and gfx7. This stands in for one: it encodes every opcode with
// every value of each operand, and decodes by looking the bits up.
#pragma once
#include "llvm/ADT/SmallString.h"
#include "llvm/MC/MCCodeEmitter.h"
#include "llvm/MC/MCFixup.h"
#include "llvm/MC/MCInst.h"
#include "llvm/MC/MCInstrInfo.h"
#include "llvm/MC/MCRegisterInfo.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include <cstring>
#include <map>

struct Machine {
  const llvm::MCInstrInfo &instrs;
  const llvm::MCRegisterInfo &regs;
  const llvm::MCSubtargetInfo &subtarget;
  const llvm::MCCodeEmitter &emitter;

  llvm::SmallString<32> encode(const llvm::MCInst &inst) const {
    llvm::SmallString<32> bytes;
    llvm::SmallVector<llvm::MCFixup> fixups;
    emitter.encodeInstruction(inst, bytes, fixups, subtarget);
    return bytes;
  }
};

class InverseEncoder {
public:
  static bool isNeededFor(llvm::StringRef cpu) { return cpu.starts_with("gfx6") || cpu.starts_with("gfx7"); }

  explicit InverseEncoder(const Machine &machine) : machine(machine) {
    for (unsigned reg = 0; reg < machine.regs.getNumRegs(); ++reg)
      isTried.push_back(isOrdinary(reg));
    for (unsigned opcode = 0; opcode < machine.instrs.getNumOpcodes(); ++opcode)
      if (isOfThisProcessor(machine.instrs.getName(opcode)) && !machine.instrs.get(opcode).isPseudo())
        learn(opcode);
  }

  bool decode(llvm::MCInst &inst, uint64_t &size, llvm::StringRef bytes) const {
    uint64_t bits = firstWords(bytes);
    for (const Opcode &opcode : opcodes) {
      size = machine.instrs.get(opcode.base.getOpcode()).getSize();
      uint64_t changed = (bits ^ opcode.bits) & (size == 4 ? UINT32_MAX : UINT64_MAX);
      if (!(changed & ~opcode.operandBits) && agreesWithGlc(opcode, bits) &&
          fill(inst, size, opcode, changed, bits >> 32))
        return true;
    }
    return false;
  }

private:
  // From SIInstrFlags.
  enum : uint64_t { MUBUF = 1 << 17, MIMG = 1 << 20, FLAT = 1 << 24, NoReturn = 1ull << 57, Return = 1ull << 58 };

  // Each key is the bits that a value changes. A number is the sum of its bits' values.
  struct Operand {
    bool isNumber;
    uint64_t bits = 0, literal = 0;
    std::map<uint64_t, llvm::MCOperand> values;
  };
  struct Opcode {
    llvm::MCInst base;
    uint64_t bits = 0, operandBits = 0;
    std::vector<Operand> operands;
  };

  // An atomic that returns and one that does not are two opcodes with the same number.
  bool agreesWithGlc(const Opcode &opcode, uint64_t bits) const {
    uint64_t flags = machine.instrs.get(opcode.base.getOpcode()).TSFlags;
    if (!(flags & (MUBUF | MIMG | FLAT)) || !(flags & (NoReturn | Return)))
      return true;
    int glc = flags & MUBUF ? 14 : flags & MIMG ? 13 : 16;
    return bool(bits >> glc & 1) == bool(flags & Return);
  }

  bool isOrdinary(unsigned reg) const {
    llvm::StringRef name = machine.regs.getName(reg);
    bool isNumbered = name.drop_front(!name.empty()).starts_with("GPR") && name[0] != 'A' && isdigit(name[4]);
    bool isPastV255 = machine.regs.getEncodingValue(reg) & 0x300;
    return (isNumbered && !isPastV255) || name == "VCC" || name == "EXEC" || name == "M0";
  }

  bool isOfThisProcessor(llvm::StringRef name) const {
    llvm::StringRef suffix = name.rsplit('_').second;
    if (suffix == "si" || name.ends_with("_gfx6_gfx7") || (name.starts_with("IMAGE_") && suffix.starts_with("V")))
      return true;
    return machine.subtarget.getCPU().starts_with("gfx6") ? suffix == "gfx6" : suffix == "gfx7" || suffix == "ci";
  }

  static uint64_t firstWords(llvm::StringRef bytes) {
    uint64_t bits = 0;
    std::memcpy(&bits, bytes.data(), std::min(bytes.size(), sizeof bits));
    return bits;
  }

  std::vector<llvm::MCOperand> candidates(const llvm::MCOperandInfo &info) const {
    std::vector<llvm::MCOperand> all;
    int id = machine.instrs.getOpRegClassID(info, machine.subtarget.getHwMode(llvm::MCSubtargetInfo::HwMode_RegInfo));
    if (id < 0) {
      for (int bit = -1; bit < 32; ++bit)
        all.push_back(llvm::MCOperand::createImm(bit < 0 ? 0 : int64_t(1) << bit));
      return all;
    }
    for (llvm::MCPhysReg reg : machine.regs.getRegClass(id))
      if (isTried[reg])
        all.push_back(llvm::MCOperand::createReg(reg));
    if (info.OperandType >= llvm::MCOI::OPERAND_FIRST_TARGET)
      for (int value = -16; value <= 65; ++value)
        all.push_back(llvm::MCOperand::createImm(value));
    return all;
  }

  void learn(unsigned number) {
    const llvm::MCInstrDesc &desc = machine.instrs.get(number);
    Opcode opcode;
    opcode.base.setOpcode(number);
    std::vector<std::vector<llvm::MCOperand>> choices;
    for (const llvm::MCOperandInfo &info : desc.operands()) {
      choices.push_back(candidates(info));
      if (choices.back().empty())
        return;
      opcode.base.addOperand(choices.back().front());
    }
    uint64_t inside = desc.getSize() == 4 ? UINT32_MAX : UINT64_MAX;
    opcode.bits = firstWords(machine.encode(opcode.base));
    for (unsigned i = 0; i < choices.size(); ++i) {
      Operand operand{choices[i].front().isImm()};
      llvm::MCInst inst = opcode.base;
      for (const llvm::MCOperand &value : choices[i]) {
        inst.getOperand(i) = value;
        auto bytes = machine.encode(inst);
        uint64_t changed = (firstWords(bytes) ^ opcode.bits) & inside;
        if (bytes.size() > desc.getSize())
          operand.literal = changed;
        operand.values.emplace(changed, value);
        operand.bits |= changed;
      }
      // The cache policy of a returning atomic includes glc, although the opcode supplies that bit.
      auto isGlc = [](auto &entry) { return entry.second.getImm() == 1; };
      if (desc.TSFlags & Return && operand.isNumber && operand.bits && llvm::none_of(operand.values, isGlc))
        operand.values[0] = llvm::MCOperand::createImm(1);
      opcode.operandBits |= operand.bits;
      opcode.operands.push_back(operand);
    }
    opcodes.push_back(opcode);
  }

  bool fill(llvm::MCInst &inst, uint64_t &size, const Opcode &opcode, uint64_t changed, uint32_t literal) const {
    inst = opcode.base;
    for (unsigned i = 0; i < opcode.operands.size(); ++i) {
      const Operand &operand = opcode.operands[i];
      uint64_t key = changed & operand.bits;
      if (operand.isNumber) {
        int64_t sum = 0;
        for (auto &[bits, value] : operand.values)
          sum |= (key & bits) == bits ? value.getImm() : 0;
        inst.getOperand(i).setImm(sum);
      } else if (key && key == operand.literal) {
        inst.getOperand(i) = llvm::MCOperand::createImm(literal);
        size = 8;
      } else if (auto found = operand.values.find(key); found != operand.values.end()) {
        inst.getOperand(i) = found->second;
      } else {
        return false;
      }
    }
    const llvm::MCInstrDesc &desc = machine.instrs.get(inst.getOpcode());
    for (unsigned i = 0; i < opcode.operands.size(); ++i)
      if (int tied = desc.getOperandConstraint(i, llvm::MCOI::TIED_TO); tied >= 0) {
        auto [to, from] = opcode.operands[i].bits ? std::pair<int, int>(tied, i) : std::pair<int, int>(i, tied);
        inst.getOperand(to) = inst.getOperand(from);
      }
    return true;
  }

  const Machine &machine;
  std::vector<bool> isTried;
  std::vector<Opcode> opcodes;
};
