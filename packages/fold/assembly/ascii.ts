export const TAB = 0x09;
export const NEWLINE = 0x0a;
export const RETURN = 0x0d;
export const CTRL_Z = 0x1a;
export const SPACE = 0x20;
export const QUOTE = 0x22;
export const HASH = 0x23;
export const OPEN_PARENTHESIS = 0x28;
export const CLOSE_PARENTHESIS = 0x29;
export const PLUS = 0x2b;
export const COMMA = 0x2c;
export const MINUS = 0x2d;
export const DOT = 0x2e;
export const SLASH = 0x2f;
export const ZERO = 0x30;
export const COLON = 0x3a;
export const SEMICOLON = 0x3b;
export const EQUALS = 0x3d;
export const AT_SIGN = 0x40;
export const UPPER_A = 0x41;
export const UPPER_E = 0x45;
export const UPPER_N = 0x4e;
export const OPEN_BRACKET = 0x5b;
export const BACKSLASH = 0x5c;
export const CLOSE_BRACKET = 0x5d;
export const BACKTICK = 0x60;
export const LOWER_A = 0x61;
export const LOWER_B = 0x62;
export const LOWER_E = 0x65;
export const LOWER_F = 0x66;
export const LOWER_N = 0x6e;
export const LOWER_R = 0x72;
export const LOWER_T = 0x74;
export const LOWER_U = 0x75;
export const LOWER_Z = 0x7a;
export const OPEN_BRACE = 0x7b;
export const PIPE = 0x7c;
export const CLOSE_BRACE = 0x7d;

/** Set in lower-case letters, clear in upper-case ones. */
export const CASE_BIT = 0x20;

export function isDigit(byte: i32): bool {
  return <u32>(byte - ZERO) < 10;
}

export function isSpace(byte: i32): bool {
  return byte == SPACE || byte == NEWLINE || byte == RETURN || byte == TAB;
}

export function toUpper(byte: i32): i32 {
  return <u32>(byte - LOWER_A) < 26 ? byte ^ CASE_BIT : byte;
}
