// TypeScript declares this global only along with the DOM.
declare const WebAssembly: {
  Module: new (bytes: Uint8Array) => object;
  Instance: new <Exports>(module: object, imports?: object) => { exports: Exports };
};
