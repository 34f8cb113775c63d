_gpustore_hook() {
    local status=$?
    eval "$({{gpustore}} hook-env sh)"
    return $status
}
[[ ${PROMPT_COMMAND[*]-} == *_gpustore_hook* ]] || PROMPT_COMMAND="_gpustore_hook${PROMPT_COMMAND:+;$PROMPT_COMMAND}"
