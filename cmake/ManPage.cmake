# cmake -DPROGRAM=<flashstore> -DTEMPLATE=<file> -DPAGE=<file> -P ManPage.cmake
# Writes the man page. Its commands and options are what the program's own help says.

# Sets `output` to what the program prints.
function(ask)
  execute_process(COMMAND ${PROGRAM} ${ARGN} OUTPUT_VARIABLE output COMMAND_ERROR_IS_FATAL ANY)
  set(output "${output}" PARENT_SCOPE)
endfunction()

# Sets `roff` to a text of the help, in which each line of an option becomes an item.
function(to_roff text)
  string(REPLACE "\\" "\\e" text "${text}")
  string(REGEX REPLACE "\n([.'])" "\n\\\\&\\1" text "${text}")
  string(REGEX REPLACE "\n  (--[a-z-]+)( [^ ]*) +" "\n.TP\n\\\\fB\\1\\\\fI\\2\\\\fR\n" text "${text}")
  string(REPLACE "-" "\\-" text "${text}")
  string(REGEX REPLACE "\n\n+" "\n" text "${text}")
  string(STRIP "${text}" text)
  set(roff "${text}" PARENT_SCOPE)
endfunction()

ask(--version)
string(STRIP "${output}" version)

ask(help)
string(REGEX MATCH "(\n  --[^\n]*)+" common_options "${output}")
to_roff("${common_options}")
set(options "${roff}")

ask(help --json)
string(JSON listing GET "${output}" commands)
string(JSON count LENGTH "${listing}")
math(EXPR last "${count} - 1")
set(commands "")
foreach(index RANGE ${last})
  foreach(field name operands description)
    string(JSON ${field} GET "${listing}" ${index} ${field})
  endforeach()
  string(REPLACE " " ";" words "${name}")
  ask(help ${words})
  string(REPLACE "${common_options}" "" output "${output}")
  string(REGEX MATCHALL "\n  --[^\n]*" own_options "${output}")
  string(REPLACE ";\n" "\n" own_options "${own_options}")
  to_roff("\n${description}${own_options}")
  string(APPEND commands "\n.SS \"flashstore ${name} ${operands}\"\n${roff}")
endforeach()
string(STRIP "${commands}" commands)

configure_file(${TEMPLATE} ${PAGE} @ONLY)
